//! Recognizes a directory that holds bundles and is not one itself, such as a package's versions.

use std::path::Path;

use glob::{Pattern, glob};

use crate::bundle::{ANNOTATIONS_FILE, Lookalike};

/// A repository of operators has a folder for each package, and in that one for each version.
const PACKAGE_FOLDERS: [&str; 2] = ["", "*/"];

pub fn lookalike(directory: &Path) -> Option<Lookalike> {
    let root = directory.to_str()?.trim_end_matches('/');
    for packages in PACKAGE_FOLDERS {
        let pattern = format!("{}/{packages}*/metadata/{ANNOTATIONS_FILE}", Pattern::escape(root));
        let mut names = Vec::new();
        for annotations in glob(&pattern).ok()?.flatten() {
            names.push(annotations.ancestors().nth(2)?.file_name()?.to_string_lossy().into_owned());
        }
        if !names.is_empty() {
            let pattern = format!("{}/{packages}{}/", quoted(root), wildcard(&names));
            return Some(Lookalike::Bundles { count: names.len(), pattern });
        }
    }
    None
}

/// A pattern for all of `names`. It is narrow, because folders of tests or templates stand beside them.
fn wildcard(names: &[String]) -> String {
    let is_digit = |character: char| character.is_ascii_digit();
    if let [only] = names {
        quoted(only)
    } else if names.iter().all(|name| name.starts_with(is_digit)) {
        "[0-9]*".into()
    } else if names.iter().all(|name| name.trim_start_matches('v').starts_with(is_digit)) {
        "[v0-9]*".into()
    } else {
        "*".into()
    }
}

/// The text as one word for a shell.
fn quoted(text: &str) -> String {
    if text
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "./_-+".contains(character))
    {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
