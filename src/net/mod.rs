//! The HTTP client that every request goes through, with its name lookups, proxies and TLS.
//!
//! Registries and the API server share this client, so both get the same rules for names, proxies
//! and certificates. This module knows nothing of either.

pub mod authorization;
mod client;
mod connect;
mod crypto;
mod dns;
mod failure;
mod issuer;
mod lookup;
pub mod proxy;
#[cfg(test)]
mod tests;
mod tls;
mod tunnel;
mod verifier;

pub use self::client::{HttpClient, post_form};
pub use self::crypto::ALGORITHMS;
pub use self::failure::{Failure, is_temporary};
pub use self::proxy::{Proxies, Proxy, endpoint_of, route};
pub use self::tls::{Certificate, ClientCertificate, TlsSettings, certificates};
