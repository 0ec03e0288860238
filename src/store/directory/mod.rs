//! Writes files into a directory that people keep their own files in, and edit.
//!
//! `bundle` and `kustomization` say which files a command has. `writer` puts them there, for both.

pub mod bundle;
pub mod decide;
pub mod record;
mod transaction;
pub mod writer;

pub use self::writer::Options;
