//! Credentials for registries: from auth files, credential helpers and pull Secrets.

mod credential;
mod entry;
mod file;
mod helper;
mod keyring;
pub mod scope;

pub use self::credential::Credential;
pub use self::entry::AuthEntry;
pub use self::file::{parse, without_helpers};
pub use self::keyring::{Keyring, LazySecrets};
