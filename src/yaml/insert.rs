//! Adds to a document's text, and leaves all else in it as it was typed.

use super::node::Node;

/// Goes before a key whose place another takes. Kubernetes passes over a field that it does not know.
pub const DISUSED: &str = "x-";

/// `text` with `key` set to `json` in `map`: once as if that were a block mapping, and once as if it
/// were a flow mapping. The caller reads both, and takes the one that means what it should.
pub fn with_member(text: &str, map: &Node<'_>, key: &str, json: &str) -> Option<[String; 2]> {
    let mut text = text.to_owned();
    let first = map.members().iter().map(|member| member.at).min()?;
    if let Some(old) = map.members().iter().find(|member| member.key == key) {
        let (before, after) = text.split_at_checked(old.at)?;
        text = format!("{before}{}", after.replacen(key, &format!("{DISUSED}{key}"), 1));
    }
    let (before, after) = text.split_at_checked(first)?;
    let column = before.rsplit('\n').next()?.trim_start_matches('\u{feff}').chars().count();
    let ends = [format!("\n{}", " ".repeat(column)), ", ".into()];
    Some(ends.map(|end| format!("{before}\"{key}\": {json}{end}{after}")))
}
