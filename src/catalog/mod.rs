//! Reads a file-based catalog, and chooses bundles from it as OLM does.

mod blob;
mod candidate;
mod channel;
mod choice;
mod explain;
pub mod file;
mod ignore;
mod index;
mod model;
mod package;
mod request;
mod resolve;
mod solver;
mod upgrade;
pub mod walk;

pub use self::channel::{Channel, Entry};
pub use self::choice::{Choice, Resolution, deprecation};
pub use self::model::{Catalog, find_package};
pub use self::package::Package;
pub use self::request::Request;
pub use self::resolve::{Present, choose, resolve};
pub use self::upgrade::upgrade_path;
