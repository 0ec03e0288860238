//! Parses, checks and repairs a bundle's files. Each finding has a location. No I/O.

mod annotations;
mod check;
mod code;
mod consistency;
pub mod csv;
mod declarations;
pub mod documents;
mod entry;
mod files;
mod finding;
mod keys;
mod lint;
mod listing;
mod location;
pub mod manifest;
mod metadata;
mod model;
mod object;
#[cfg(feature = "cli")]
mod requirements;
mod rules;
mod secrecy;
#[cfg(test)]
pub mod tests;
pub mod threads;

pub use self::annotations::{Annotations, FILE_NAME as ANNOTATIONS_FILE, Layout, PACKAGE_KEY};
pub use self::check::Checked;
pub use self::code::{Code, Severity};
pub use self::declarations::Declarations;
pub use self::entry::{CRD_KIND, CSV_KIND, Entry, Folder, Object, SUPPORTED_KINDS};
pub use self::files::{File, FileBudget, Files, Lookalike, MAX_BUNDLE_BYTES, NonFile, Origin};
pub use self::finding::Finding;
#[cfg(feature = "toolbox")]
pub use self::finding::FindingCounts;
pub use self::keys::PART_CSV_KEY;
pub use self::lint::CheckOptions;
pub use self::listing::Listing;
pub use self::location::Location;
pub use self::metadata::{lists_among_annotations, looks_like_metadata};
pub use self::model::Bundle;
#[cfg(feature = "cli")]
pub use self::rules::Rules;
pub use self::secrecy::{NOT_SHOWN, Secrecy};
