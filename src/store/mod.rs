//! Writes packed bundles into ConfigMaps or a directory, and reads the ConfigMaps back.

pub mod admission;
mod client;
mod decide;
#[cfg(feature = "cli")]
pub mod directory;
pub mod owner;
mod part;
mod placement;
mod read;
mod refusals;
mod snapshot;
pub mod target;
pub mod write;

pub use self::client::Store;
#[cfg(feature = "cli")]
pub use self::owner::Owner;
pub use self::read::StoredBundle;
