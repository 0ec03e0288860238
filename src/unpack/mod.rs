//! The main job: from sources to ConfigMaps, or to a directory.

mod extract;
mod job;
mod steps;

pub use self::extract::Extract;
pub use self::job::{CONCURRENT_SOURCES, Unpack};
pub use self::steps::{Observer, load, load_quietly, tally};
