//! Turns a bundle into ConfigMaps, and ConfigMaps back into a bundle's files. No I/O.

mod added_keys;
pub mod annotations;
mod configmap;
pub mod encode;
#[cfg(feature = "cli")]
pub mod findings;
mod hash;
pub mod labels;
pub mod options;
mod packed;
mod restore;
mod search;
pub mod size;
mod split;
#[cfg(test)]
mod tests;

pub use self::added_keys::{added_keys, keys_added_to_leftover};
pub use self::configmap::ConfigMapExt;
pub use self::options::{Encoding, PackOptions};
pub use self::packed::Packed;
pub use self::restore::restore;
pub use self::split::{MAX_PARTS, MAX_SLOTS, part_name};
