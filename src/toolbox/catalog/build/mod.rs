//! Makes a file-based catalog of bundles, and of parts of other catalogs.
//!
//! `rendered` describes a bundle as opm does. A `draft` gathers the documents of each `package`,
//! and `edges` puts its channels in order. `write` checks the result, and only then stores it.

mod draft;
mod edges;
mod package;
mod rendered;
mod write;

pub use self::draft::{Draft, Mode};
pub use self::rendered::RenderedBundle;
pub use self::write::{Destination, write};
