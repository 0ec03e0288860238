//! Reads container images, from registries and from disk. It knows nothing of bundles.
//!
//! Wherever an image is stored, the caller gets an [`image::Image`]. From that it reads the files
//! under the paths that it asks for, within the limits that it gives.

pub mod archive;
pub mod blob;
mod compression;
pub mod credentials;
pub mod digest;
pub mod directory;
mod encoded;
mod go_json;
pub mod image;
mod index;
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
mod zstd_reader;
