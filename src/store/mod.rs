//! Writes packed bundles into ConfigMaps or a directory, and reads the ConfigMaps back.

mod admission;
mod client;
mod decide;
pub mod directory;
mod owner;
mod part;
mod placement;
mod read;
mod refusals;
mod snapshot;
mod target;
mod write;

pub use self::admission::check as check_admission;
pub use self::client::Store;
pub use self::owner::{Confirmation, Owner};
pub use self::read::StoredBundle;
pub use self::target::Target;
pub use self::write::write;
