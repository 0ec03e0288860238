//! Writes packed bundles into ConfigMaps or a directory, and reads the ConfigMaps back.

mod decide;
pub mod directory;
#[cfg(feature = "cli")]
pub mod kustomization;
mod owner;
mod part;
mod read;
mod resources;
mod write;

pub use self::owner::Owner;
pub use self::part::Target;
pub use self::read::StoredBundle;
pub use self::write::{FirstPart, write};
