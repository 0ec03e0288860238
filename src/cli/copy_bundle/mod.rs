//! The hidden command that `launch` runs in a container of the bundle's image.

pub mod command;
mod files;

pub use self::command::run_if_asked;
