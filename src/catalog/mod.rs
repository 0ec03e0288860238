//! Reads a file-based catalog, and chooses bundles from it as OLM does.

mod blob;
pub mod candidate;
pub mod channel;
pub mod choice;
#[cfg(feature = "cli")]
mod explain;
pub mod file;
pub mod ignore;
#[cfg(feature = "cli")]
pub mod index;
pub mod model;
pub mod package;
pub mod request;
#[cfg(feature = "cli")]
pub mod resolve;
#[cfg(feature = "cli")]
pub mod solver;
pub mod walk;

pub use self::choice::{Choice, Resolution, choose};
pub use self::model::Catalog;
pub use self::request::Request;
#[cfg(feature = "cli")]
pub use self::resolve::{ResolveContext, resolve};
