//! What OLM's reader refuses although a YAML 1.2 parser takes it. OLM would skip such a file
//! without a word, so these are errors here too.

use super::parse::{Fault, syntax};

/// Checks the characters and lines. True if one of them is a line break in YAML 1.1 alone, so that
/// Go may read the document differently.
pub fn check_text(text: &str) -> Result<bool, Fault> {
    let starts_line = |&at: &usize| at == 0 || text.as_bytes().get(at - 1) == Some(&b'\n');
    if let Some(at) = memchr::memmem::find_iter(text.as_bytes(), "---").find(starts_line) {
        return Err(syntax(
            at,
            "Kubernetes takes a line that starts with `---` for a faulty separator",
        ));
    }
    // Without branches, this pass is many times quicker than the one by characters.
    let is_unusual =
        |byte: u8| byte >= 0x7f || (byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r'));
    const BLOCK: usize = 128;
    let mut in_doubt = false;
    for (index, block) in text.as_bytes().chunks(BLOCK).enumerate() {
        if !block.iter().fold(false, |found, &byte| found | is_unusual(byte)) {
            continue;
        }
        let start = text.floor_char_boundary(index * BLOCK);
        let characters = text.get(start..).unwrap_or_default().char_indices();
        for (offset, character) in characters.take(BLOCK + 1) {
            match character {
                '\u{85}' | '\u{2028}' | '\u{2029}' | '\u{feff}' => in_doubt = true,
                '\t' | '\n' | '\r' | ' '..='~' | '\u{a0}'..='\u{fffd}' | '\u{10000}'.. => {}
                _ => {
                    return Err(syntax(
                        start + offset,
                        format!("YAML forbids the character U+{:04X}", u32::from(character)),
                    ));
                }
            }
        }
    }
    Ok(in_doubt)
}

/// Go allows 99% of a small document to come from aliases, falling to 10% of a huge one.
pub fn has_too_many_aliases(aliased: usize, all: usize) -> bool {
    let growth = (all.saturating_sub(400_000) as f64 / 3_600_000.0).min(1.0);
    aliased > 100 && all > 1000 && aliased as f64 / all as f64 > 0.99 - 0.89 * growth
}
