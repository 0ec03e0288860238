//! Stands in for `opm alpha bundle extract`, which OLM's own unpack Job runs.

mod args;
mod command_line;
mod extract;
mod go_flags;

pub use self::args::Args;
pub use self::command_line::normalize;
