//! Adds a key to a document's text, and leaves all the rest of the text as it was written.

use crate::yaml::Node;

/// An old key gets this prefix when a new key takes its place. Kubernetes ignores a field that it
/// does not know.
pub const DISUSED_KEY_PREFIX: &str = "x-";

/// Gives two versions of `text` in which `key` of `map` is set to `json`. The first is right if the
/// map is in block style, and the second if it is in flow style. The caller parses both, and takes
/// the version that has the intended value.
pub fn with_member(text: &str, map: &Node<'_>, key: &str, json: &str) -> Option<[String; 2]> {
    let mut text = text.to_owned();
    if let Some(old) = map.members().iter().find(|member| member.key == key) {
        let (before, after) = text.split_at_checked(old.at)?;
        let renamed = after.replacen(key, &format!("{DISUSED_KEY_PREFIX}{key}"), 1);
        text = format!("{before}{renamed}");
    }
    let first_key = map.members().iter().map(|member| member.at).min()?;
    let (before, after) = text.split_at_checked(first_key)?;
    let line_start = before.rsplit('\n').next()?.trim_start_matches('\u{feff}');
    let indent = " ".repeat(line_start.chars().count());
    let in_block_style = format!("{before}\"{key}\": {json}\n{indent}{after}");
    let in_flow_style = format!("{before}\"{key}\": {json}, {after}");
    Some([in_block_style, in_flow_style])
}
