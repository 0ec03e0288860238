//! Makes a DNS label of any name.

use crate::names::{generated, is_dns_label};

/// Returns `text` if it is a DNS label, and otherwise generates a label from it.
pub fn readable_label(text: &str) -> String {
    if is_dns_label(text) { text.into() } else { generated(text, text) }
}
