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

pub use self::client::RegistryClient;
pub use self::options::{PullOptions, PullSettings};
pub use self::trust::ca_certificates;
