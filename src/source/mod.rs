//! Reads a bundle's files or a catalog from any kind of source that a user can name.

mod address;
mod catalog;
mod chosen;
mod directory;
mod fetcher;
pub mod image;
pub mod loader;
pub mod mirror_sets;
pub mod packages;
mod secrets;
pub mod select;
#[cfg(test)]
mod tests;

pub use self::address::Source;
pub use self::directory::{read as read_directory, read_tree};
pub use self::fetcher::Fetcher;
pub use self::loader::Loader;
