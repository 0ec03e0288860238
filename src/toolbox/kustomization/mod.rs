//! Writes rendered objects to a directory, and lists them in its `kustomization.yaml`.

mod file_names;
mod resources;
mod write;

pub use self::write::write;
