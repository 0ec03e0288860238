//! The errors for a request that got no reply. They never quote a URL, which may hold a signature.

use std::time::Duration;

use url::Url;

use super::host::host_of;
use crate::error::ErrorKind::{Temporary, Unavailable};
use crate::error::{Error, root_cause};
use crate::net::Failure;
use crate::reason::Reason;

pub fn stalled(route: &str, waited: Duration) -> Error {
    Temporary
        .because(format!("{route} sent nothing for {waited:.0?}"))
        .reason(Reason::RegistryUnavailable)
}

pub fn cut_off(error: &(dyn std::error::Error + 'static), route: &str) -> Error {
    let cause = root_cause(error);
    Temporary
        .because(format!("the reply from {route} was cut off: {cause}"))
        .reason(Reason::RegistryUnavailable)
}

/// The error for a `url` without TLS, which we got from the server at `named_by`.
pub fn lacks_tls(what: &str, url: &Url, named_by: &Url) -> Error {
    let host = host_of(url);
    let repair = "have the registry give https:// addresses: check its external URL, its token \
                  realm, and X-Forwarded-Proto in any proxy before it";
    // For the registry's own host, the flag would turn off TLS for every request.
    let help = if host == host_of(named_by) {
        repair.into()
    } else {
        format!("pass --plain-http {host} if the network is trusted, or {repair}")
    };
    Unavailable
        .because(format!("{what} {}://{host}, which has no TLS", url.scheme()))
        .reason(Reason::RegistryUnavailable)
        .help(help)
}

pub fn unreachable(failure: &Failure, host: &str, route: &str) -> Error {
    let message = match failure {
        Failure::NotTls => format!("{host} does not speak TLS"),
        Failure::ClientCertificate | Failure::Handshake(_) | Failure::UnusableKey => {
            format!("TLS with {host} failed: {failure}")
        }
        Failure::NoAnswer(_) => format!("no answer from {route}: {failure}"),
        _ if failure.is_distrust() => {
            format!("the certificate of {host} is not trusted: {failure}")
        }
        _ => format!("cannot connect to {route}: {failure}"),
    };

    let or_skip = |help| format!("{help}, or pass --insecure-skip-tls-verify {host}");
    let help = match failure {
        Failure::NoAnswer(_) => {
            return Temporary.because(message).reason(Reason::RegistryUnavailable);
        }
        Failure::NoSuchHost(_) => {
            "check the host's name, list it in /etc/hosts, or pass --mirror".into()
        }
        Failure::NoConnection(_) => {
            "check the address, HTTPS_PROXY, ALL_PROXY and NO_PROXY, or pass --mirror".into()
        }
        Failure::ProxyAnswered(status) if matches!(status.as_u16(), 401 | 407) => {
            "put the proxy's credentials in HTTPS_PROXY, as http://USER:PASSWORD@HOST:PORT".into()
        }
        Failure::ProxyAnswered(_) => {
            "have the proxy allow this host, list the host in NO_PROXY, or pass --mirror".into()
        }
        Failure::NotTls => format!("pass --plain-http {host} if the network is trusted"),
        Failure::UnknownAuthority => or_skip("pass its CA's certificate with --ca-file"),
        Failure::CaAsServer => or_skip("pass that very certificate with --ca-file"),
        Failure::BadCertificate(_) => or_skip("have the certificate issued again"),
        Failure::ClientCertificate => {
            format!("put NAME.cert and NAME.key in ~/.config/containers/certs.d/{host}")
        }
        other => other.help().unwrap_or_default().into(),
    };
    let kind = if failure.is_temporary() { Temporary } else { Unavailable };
    kind.because(message).reason(reason_of(failure)).help(help)
}

fn reason_of(failure: &Failure) -> Reason {
    match failure {
        Failure::NoSuchHost(_) => Reason::HostNotFound,
        Failure::ClientCertificate => Reason::RegistryUnauthorized,
        Failure::UnusableKey => Reason::UntrustedCertificate,
        Failure::ProxyTls(cause) if cause.is_distrust() => Reason::UntrustedCertificate,
        _ if failure.is_distrust() => Reason::UntrustedCertificate,
        _ => Reason::RegistryUnavailable,
    }
}
