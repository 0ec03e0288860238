//! Reads a file-based catalog, and chooses bundles from it as OLM does.

mod blob;
pub mod candidate;
pub mod channel;
pub mod choice;
mod explain;
pub mod file;
mod ignore;
pub mod index;
pub mod model;
pub mod package;
pub mod request;
pub mod resolve;
pub mod solver;
pub mod walk;

pub use self::choice::{Choice, Resolution};
pub use self::model::Catalog;
pub use self::request::Request;
pub use self::resolve::{ResolveContext, choose, resolve};
