//! Writes rendered objects to a directory, and lists them in its `kustomization.yaml`.

mod file_names;
mod resources;
mod sources;
mod write;

pub use self::sources::RenderedDirectory;
pub use self::write::write;
