//! Pulls images from registries.
//!
//! `client` tries each mirror in turn. For each one, a `session` makes the requests of one pull and
//! answers the registry's challenges, and `transport` sends single requests.

mod attachments;
mod auth;
mod candidates;
mod client;
mod failure;
mod host;
mod options;
mod reply;
pub mod session;
mod token;
mod transport;
pub mod trust;

pub use self::client::RegistryClient;
pub use self::options::{PullOptions, PullSettings};
