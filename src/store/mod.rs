//! Writes packed bundles into ConfigMaps or a directory, and reads the ConfigMaps back.

mod decide;
pub mod directory;
mod owner;
mod read;
mod write;

pub use self::decide::Target;
pub use self::owner::Owner;
pub use self::read::StoredBundle;
pub use self::write::{FirstPart, write};
