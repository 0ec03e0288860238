//! The one HTTP client, with its names, proxies and TLS. It knows nothing of registries or clusters.

pub mod authorization;
mod client;
mod connect;
mod crypto;
mod failure;
mod issuer;
mod look_up;
mod proxy;
mod resolver;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;

pub use self::client::{Client, form};
pub use self::failure::{Failure, is_temporary};
pub use self::proxy::{Proxies, Proxy, endpoint_of, is_loopback, route};
pub use self::tls::{Certificate, Identity, Tls, certificates, pem};
