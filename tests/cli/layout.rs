//! The source has the shape that `docs/architecture.md` gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::files_in;

/// The modules that each one names after `prefix`, outside its comments and its unit tests.
fn named_after(prefix: &str, source: &str) -> BTreeSet<String> {
    let code = source.split("mod tests {").next().unwrap();
    let code = String::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//")));
    let word = |text: &str| {
        String::from_iter(
            text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_'),
        )
    };
    let names = code.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => {
            let list = list.split(';').next().unwrap();
            assert!(!list.contains('{'), "give each path a `use` of its own: {list}");
            list.split(',').map(word).collect()
        }
        None => vec![word(rest)],
    });
    names.filter(|name| !name.is_empty()).collect()
}

/// By module path, such as `oci::registry::client`.
fn modules() -> BTreeMap<String, String> {
    let files = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).into_iter();
    let files = files.map(|(path, content)| {
        let path = path.with_extension("").to_str().unwrap().replace('/', "::");
        (path.trim_end_matches("::mod").to_owned(), String::from_utf8(content).unwrap())
    });
    files.filter(|(path, _)| !path.ends_with("tests") && path != "lib" && path != "main").collect()
}

#[test]
fn a_folder_uses_only_those_of_earlier_rows() {
    let mut rows = BTreeMap::new();
    for line in include_str!("../../docs/architecture.md").lines() {
        if let ["", row, names, ..] = Vec::from_iter(line.split('|').map(str::trim))[..]
            && let Ok(row) = row.parse::<u32>()
        {
            rows.extend(names.split(", ").map(|name| (name.trim_matches(['`', '/']), row)));
        }
    }
    for (path, source) in modules() {
        let own = path.split("::").next().unwrap();
        for other in named_after("crate::", &source).iter().filter(|other| *other != own) {
            // The files of the first row are too small to be put in an order.
            assert!(rows[&**other] < rows[own].max(2), "{path} uses {other}");
        }
    }
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let modules = modules();
    let mut uses = BTreeMap::new();
    for (path, source) in &modules {
        let parent = path.rsplit_once("::").map_or(String::new(), |(it, _)| format!("{it}::"));
        let mut used = BTreeSet::new();
        // An item that is no module is the parent's own, or one that the parent hands on.
        for name in named_after("super::", source) {
            let sibling = format!("{parent}{name}");
            let is_module = modules.contains_key(&sibling);
            used.insert(if is_module { sibling } else { parent.trim_end_matches(':').into() });
        }
        let top = path.split("::").next().unwrap();
        for name in named_after("crate::", source) {
            if name != top {
                used.insert(name);
            }
        }
        let inner = named_after(&format!("crate::{top}::"), source);
        used.extend(inner.iter().map(|name| format!("{top}::{name}")));
        used.extend(modules.keys().filter(|it| it.starts_with(&format!("{path}::"))).cloned());
        uses.insert(path.clone(), used);
    }
    // Taking away each file that uses none of the rest leaves only circles, and what leads to one.
    while let Some(leaf) = uses.keys().find(|it| uses[*it].iter().all(|to| !uses.contains_key(to)))
    {
        uses.remove(&leaf.clone());
    }
    assert!(uses.is_empty(), "{uses:#?}");
}
