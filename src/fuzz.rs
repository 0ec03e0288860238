//! Entry points for the targets in `fuzz/`. Each must end without a panic, whatever the input.

pub use crate::bundle::fuzz as yaml;
pub use crate::source::fuzz::{auth_file, layers, reference, registries_conf};
