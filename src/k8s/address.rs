//! Parses IP addresses as the API server does.

use std::net::IpAddr;

/// Unlike Rust, Kubernetes allows zeros before the numbers of an IPv4 address.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    let octet = |digits: &str| digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+'));
    match text.splitn(5, '.').map(octet).collect::<Option<Vec<u8>>>() {
        Some(octets) => Some(<[u8; 4]>::try_from(octets).ok()?.into()),
        None => text.parse().ok(),
    }
}
