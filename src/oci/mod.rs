//! Container images, in registries and on disk. Knows nothing of bundles.
//!
//! A caller is handed an [`image::Image`] wherever that is stored, and gets from it the files under
//! the paths that it asks for, within the limits that it gives.

pub mod archive;
pub mod blob;
pub mod credentials;
pub mod digest;
pub mod directory;
pub mod image;
mod json_keys;
pub mod layer;
pub mod limits;
pub mod manifest;
mod members;
pub mod mirrors;
mod pax;
pub mod reference;
pub mod registry;
pub mod rootfs;
pub mod signature;
mod sparse;
mod tar_header;
mod tarball;
pub mod tree;
