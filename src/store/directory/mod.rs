//! Writes files into a directory that people keep their own files in, and edit.
//!
//! A command says which files it wants, as `bundle` does for `unpack`. `decide` compares those with
//! the `record` of earlier runs, and `writer` makes the changes in one `transaction`.

pub mod bundle;
pub mod decide;
pub mod record;
mod transaction;
pub mod writer;

pub use self::writer::Options;
