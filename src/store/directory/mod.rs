//! Writes files into a directory that people keep their own files in, and edit.
//!
//! `bundle` and `kustomization` say which files a command has. `writer` puts them there, for both.

pub mod bundle;
mod decide;
#[cfg(feature = "cli")]
pub mod kustomization;
mod record;
#[cfg(feature = "cli")]
mod resources;
mod transaction;
mod writer;

pub use self::writer::Options;
