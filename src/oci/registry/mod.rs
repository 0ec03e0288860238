//! Pulls images from registries.
//!
//! `client` tries each mirror in turn. For each one, a `session` makes the requests of one pull,
//! `refusal` decides which token or login to try next, and `transport` sends single requests.

mod attachments;
mod auth;
mod candidates;
mod challenge;
pub mod client;
mod failure;
mod host;
mod options;
mod parameters;
mod refusal;
mod reply;
pub mod session;
mod signature_repository;
mod stall;
mod target;
mod token;
mod transport;
pub mod trust;

pub use self::client::RegistryClient;
pub use self::options::{PullOptions, PullSettings};
