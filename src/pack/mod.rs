//! Turns a bundle into ConfigMaps, and ConfigMaps back into a bundle's files. No I/O.

mod added_keys;
mod annotations;
mod configmap;
mod encode;
mod findings;
mod hash;
pub mod labels;
mod options;
mod packed;
mod restore;
mod search;
mod size;
mod split;
#[cfg(test)]
mod tests;

pub use self::added_keys::{added_keys, keys_added_to_leftover};
pub use self::annotations::check_size as check_annotations;
pub use self::configmap::ConfigMapExt;
pub use self::encode::Form;
pub use self::findings::size_findings;
pub use self::options::{Encoding, MAX_CONFIGMAP_BYTES, PackOptions};
pub use self::packed::Packed;
pub use self::restore::restore;
pub use self::size::{Fit, room, sizes};
pub use self::split::{MAX_PARTS, MAX_SLOTS, part_name};
