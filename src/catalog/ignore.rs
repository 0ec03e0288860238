//! The patterns of an `.indexignore` file.
//!
//! opm matches them with go-git, which differs from git itself. A crate for `.gitignore` files
//! would follow git, so the matching is ours.

pub const FILE_NAME: &str = ".indexignore";

pub struct Pattern {
    /// The number of components in the path of the folder that holds the `.indexignore`.
    depth: usize,
    parts: Vec<Part>,
    /// Whether the pattern starts with `!`, and so includes a file again.
    is_negated: bool,
    /// Whether the pattern ends with `/`.
    is_for_folders: bool,
    /// A pattern with no slash is not anchored, and matches a name at any depth.
    is_anchored: bool,
}

/// What stands between two slashes of a pattern.
enum Part {
    AnyFolders,
    Name(glob::Pattern),
    /// Go cannot read this part, so it matches nothing.
    Invalid,
}

/// Reads the text of an `.indexignore` that lies `depth` folders below the catalog's root.
pub fn parse(text: &str, depth: usize) -> Vec<Pattern> {
    text.trim_start_matches('\u{feff}')
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| Pattern::parse(line, depth))
        .collect()
}

/// The last pattern that matches decides, so a file in an ignored folder can be included again.
pub fn is_ignored(patterns: &[Pattern], file: &str) -> bool {
    let path: Vec<_> = file.split('/').collect();
    let deciding = patterns.iter().rfind(|pattern| pattern.matches(&path));
    deciding.is_some_and(|pattern| !pattern.is_negated)
}

impl Pattern {
    fn parse(line: &str, depth: usize) -> Self {
        let is_negated = line.starts_with('!');
        let line = line.strip_prefix('!').unwrap_or(line);
        let is_for_folders = line.ends_with('/');
        let line = line.strip_suffix('/').unwrap_or(line);
        let is_anchored = line.contains('/');
        let mut parts = Vec::new();
        for text in line.split('/').filter(|text| !text.is_empty()) {
            parts.push(match text {
                "**" if is_anchored => Part::AnyFolders,
                _ if is_anchored && text.contains("**") => Part::Invalid,
                _ => from_go_glob(text).map_or(Part::Invalid, Part::Name),
            });
        }
        Self { depth, parts, is_negated, is_for_folders, is_anchored }
    }

    fn matches(&self, path: &[&str]) -> bool {
        let mut names = path.iter().skip(self.depth);
        let mut may_skip_names = !self.is_anchored;
        let mut has_matched = false;
        for part in &self.parts {
            match part {
                Part::Invalid => return false,
                Part::AnyFolders => may_skip_names = true,
                Part::Name(glob) => {
                    has_matched = if may_skip_names {
                        names.any(|name| glob.matches(name))
                    } else {
                        names.next().is_some_and(|name| glob.matches(name))
                    };
                    if !has_matched {
                        return false;
                    }
                    may_skip_names = false;
                }
            }
        }
        let matched_a_folder = names.next().is_some();
        has_matched && (matched_a_folder || !self.is_for_folders)
    }
}

/// Go escapes with a backslash and negates with `^`, and to Go two stars mean the same as one.
fn from_go_glob(text: &str) -> Option<glob::Pattern> {
    let mut pattern = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => pattern += &glob::Pattern::escape(&characters.next()?.to_string()),
            '^' if pattern.ends_with('[') => pattern.push('!'),
            '*' if pattern.ends_with('*') => {}
            _ => pattern.push(character),
        }
    }
    pattern.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_they_do_for_opm() {
        for (text, ignored, kept) in [
            ("*.md", "a/b/README.md", "a/md"),
            ("/a.yaml", "a.yaml", "b/a.yaml"),
            ("objects/", "a/objects/b/c.yaml", "a/objects"),
            ("a/**/c", "a/x/y/c/d", "x/a/c"),
            ("**/objects/*.yaml", "objects/a.yaml", "objects/a.json"),
            ("**/*\r\n!*.json\r\n", "a/b.yaml", "a/b.json"),
            ("a/\n!a/catalog.yaml", "a/other.yaml", "a/catalog.yaml"),
            ("# b\n\\#a\n[^a-c]?", "#a", "b1"),
            ("\u{feff}..*", "..data/a", ".a"),
        ] {
            let patterns = parse(text, 0);
            assert!(is_ignored(&patterns, ignored) && !is_ignored(&patterns, kept), "{text}");
        }
    }
}
