//! Pulls from registries.

mod attachments;
mod auth;
mod client;
mod failure;
mod host;
mod options;
mod reply;
mod session;
mod token;
mod transport;
mod trust;

pub use self::client::Client;
pub use self::options::{PullOptions, Settings};
pub use self::trust::ca_certificates;
