//! The hidden command that `launch` runs in a container of the bundle's image.

mod command;
mod files;

pub use self::command::{NAME, run_if_asked};
