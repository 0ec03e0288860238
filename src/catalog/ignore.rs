//! The patterns of an `.indexignore`, which opm matches as go-git matches a `.gitignore`.

pub const FILE_NAME: &str = ".indexignore";

pub struct Pattern {
    /// How many components the folder of its file has.
    depth: usize,
    parts: Vec<Part>,
    includes: bool,
    is_for_folders: bool,
    /// With no slash, it matches a name at any depth.
    is_anchored: bool,
}

enum Part {
    AnyFolders,
    /// `None` matches nothing: Go cannot read it.
    Name(Option<glob::Pattern>),
}

pub fn patterns(text: &str, depth: usize) -> impl Iterator<Item = Pattern> {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(move |line| {
        let (includes, line) = line.strip_prefix('!').map_or((false, line), |rest| (true, rest));
        let (is_for_folders, line) = line.strip_suffix('/').map_or((false, line), |it| (true, it));
        let is_anchored = line.contains('/');
        let part = |text: &str| match text {
            "**" if is_anchored => Part::AnyFolders,
            _ if is_anchored && text.contains("**") => Part::Name(None),
            _ => Part::Name(glob(text)),
        };
        let parts = line.split('/').filter(|it| !it.is_empty()).map(part).collect();
        Pattern { depth, parts, includes, is_for_folders, is_anchored }
    })
}

/// The last pattern that matches decides, so a file in an ignored folder can be included again.
pub fn is_ignored(patterns: &[Pattern], file: &str) -> bool {
    let path = Vec::from_iter(file.split('/'));
    patterns.iter().rfind(|it| it.matches(&path)).is_some_and(|it| !it.includes)
}

impl Pattern {
    fn matches(&self, path: &[&str]) -> bool {
        let mut names = path.iter().skip(self.depth);
        let (mut may_skip, mut has_matched) = (!self.is_anchored, false);
        for part in &self.parts {
            let Part::Name(glob) = part else {
                may_skip = true;
                continue;
            };
            let suits = |name: &&str| glob.as_ref().is_some_and(|it| it.matches(name));
            has_matched = if may_skip { names.any(suits) } else { names.next().is_some_and(suits) };
            if !has_matched {
                return false;
            }
            may_skip = false;
        }
        has_matched && !(self.is_for_folders && names.next().is_none())
    }
}

/// Go escapes with a backslash and negates with `^`, and two stars mean no more to it than one.
fn glob(go: &str) -> Option<glob::Pattern> {
    let (mut pattern, mut characters) = (String::new(), go.chars());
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
            let patterns = Vec::from_iter(patterns(text, 0));
            assert!(is_ignored(&patterns, ignored) && !is_ignored(&patterns, kept), "{text}");
        }
    }
}
