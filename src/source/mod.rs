//! From what the user typed to a bundle's files or a catalog, the same for every kind of source.

mod address;
mod catalog;
mod chosen;
mod directory;
mod fetcher;
pub mod image;
mod loader;
mod mirror_sets;
pub mod packages;
mod secrets;
pub mod select;
#[cfg(test)]
mod tests;

pub use self::address::Source;
pub use self::directory::{read as read_directory, read_tree};
pub use self::fetcher::Fetcher;
pub use self::loader::Loader;
pub use self::mirror_sets::mirror_sets;
