//! Reads a file-based catalog, and chooses bundles from it as OLM does.

mod blob;
pub mod candidate;
mod channel;
mod choice;
mod explain;
pub mod file;
mod ignore;
pub mod index;
mod model;
pub mod package;
mod request;
mod resolve;
mod solver;
pub mod walk;

pub use self::channel::{Channel, ChannelEntry};
pub use self::choice::{Choice, Resolution, deprecation_warning};
pub use self::model::{Catalog, find_package};
pub use self::package::Package;
pub use self::request::{Request, Versions};
pub use self::resolve::{ResolveContext, choose, resolve, solve};
pub use self::solver::Goal;
