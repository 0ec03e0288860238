//! Reads a bundle's files or a catalog from any kind of source that a user can name.

mod address;
pub mod catalog;
pub mod chosen;
mod directory;
mod fetcher;
#[cfg(feature = "cli")]
mod identity;
pub mod image;
pub mod loader;
pub mod mirror_sets;
mod nested;
#[cfg(feature = "cli")]
pub mod packages;
mod secrets;
pub mod select;
#[cfg(test)]
mod tests;

pub use self::address::Source;
#[cfg(feature = "cli")]
pub use self::directory::{read as read_directory, read_tree};
pub use self::fetcher::Fetcher;
#[cfg(feature = "cli")]
pub use self::loader::Loader;
