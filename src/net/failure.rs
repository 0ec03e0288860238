//! Says why a request got no reply, in terms that callers can match on.

use http::StatusCode;
use rustls::{AlertDescription, CertificateError};
use tokio::time::error::Elapsed;

use crate::error::{causes, root_cause};
use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("DNS knows no host named {0}")]
    NoSuchHost(String),
    #[error("{0}")]
    NoNameserver(String),
    #[error("{0}")]
    NoConnection(String),
    /// An HTTP proxy did not open the tunnel.
    #[error("the proxy answered {0}")]
    ProxyAnswered(StatusCode),
    /// A SOCKS proxy refused, and would refuse again.
    #[error("the proxy refused: {0}")]
    ProxyRefused(String),
    #[error("TLS with the proxy failed: {0}")]
    ProxyTls(Box<Self>),
    #[error("it does not speak TLS")]
    NotTls,
    #[error("an unknown authority signed it")]
    UnknownAuthority,
    #[error("it is self-signed, or marked as a CA")]
    CaAsServer,
    #[error("{0}")]
    BadCertificate(String),
    /// The server's key cannot be used even if its certificate is not verified.
    #[error("its signature is wrong, or its key is RSA of under 2048 bits or of an unknown kind")]
    UnusableKey,
    #[error("it wants a client certificate that it trusts")]
    ClientCertificate,
    /// The two sides have no algorithm in common. Under TLS 1.2, a server that wants a client
    /// certificate may send the same alert.
    #[error("{0}")]
    Handshake(String),
    /// The connection was made, and then broke.
    #[error("{0}")]
    NoAnswer(String),
}

impl Failure {
    /// Finds the failure among the causes of an HTTP client's error.
    pub fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        for cause in causes(error) {
            if let Some(failure) = cause.downcast_ref::<Self>() {
                return failure.clone();
            }
            if let Some(tls_error) = cause.downcast_ref() {
                return Self::of_tls(tls_error);
            }
        }
        Self::NoAnswer(root_cause(error))
    }

    /// Like [`Self::of`], for an error that arose before the connection was ready.
    pub(super) fn while_connecting(error: &(dyn std::error::Error + 'static)) -> Self {
        if causes(error).any(|cause| cause.is::<Elapsed>()) {
            return Self::timed_out();
        }
        match Self::of(error) {
            Self::NoAnswer(why) => Self::NoConnection(why),
            failure => failure,
        }
    }

    pub(super) fn timed_out() -> Self {
        Self::NoConnection("timed out".into())
    }

    fn of_tls(error: &rustls::Error) -> Self {
        use rustls::Error::{
            AlertReceived, DecryptError, InvalidCertificate, InvalidMessage, Other,
        };

        match webpki_cause(error) {
            Some(webpki::Error::CaUsedAsEndEntity) => return Self::CaAsServer,
            Some(webpki::Error::UnsupportedCertVersion) => {
                let why = "it is of version 1, which has no subjectAltName to name a host";
                return Self::BadCertificate(why.into());
            }
            _ => {}
        }
        match error {
            InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            ) => Self::UnknownAuthority,
            InvalidCertificate(why) => Self::BadCertificate(printable(&why.to_string()).into()),
            AlertReceived(
                AlertDescription::CertificateRequired
                | AlertDescription::BadCertificate
                | AlertDescription::UnknownCA,
            ) => Self::ClientCertificate,
            InvalidMessage(_) => Self::NotTls,
            AlertReceived(AlertDescription::InternalError) | DecryptError => {
                Self::NoAnswer(error.to_string())
            }
            // Our verifier passes its own failures through rustls in this variant.
            Other(other) => match other.0.downcast_ref::<Self>() {
                Some(failure) => failure.clone(),
                None => Self::Handshake(error.to_string()),
            },
            _ => Self::Handshake(error.to_string()),
        }
    }

    /// Whether another attempt may work.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::ProxyAnswered(status) => is_temporary(*status),
            Self::NoNameserver(_) | Self::NoConnection(_) | Self::NoAnswer(_) => true,
            _ => false,
        }
    }

    /// What the user can do, for the failures whose advice is the same for every kind of server.
    pub fn help(&self) -> Option<&'static str> {
        Some(match self {
            Self::NoNameserver(_) => {
                "check the servers in /etc/resolv.conf, or list the host in /etc/hosts"
            }
            Self::ProxyRefused(_) => {
                "check the proxy's credentials and rules, or list the host in NO_PROXY"
            }
            Self::ProxyTls(_) => {
                "check whether the proxy's URL should start with http://, and that its CA is trusted"
            }
            Self::UnusableKey => "have the certificate issued again, for another key",
            Self::Handshake(_) => {
                "turn TLS 1.3 on at the server, since neither P-521 nor CBC ciphers work without it, or see whether it wants a client certificate"
            }
            _ => return None,
        })
    }

    /// Whether the server's certificate was refused.
    pub fn is_distrust(&self) -> bool {
        matches!(self, Self::UnknownAuthority | Self::CaAsServer | Self::BadCertificate(_))
    }
}

/// Whether a request that got this status is worth sending again.
pub fn is_temporary(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..=599)
}

/// The error of webpki's that rustls passed on because it has no variant of its own for it.
pub(super) fn webpki_cause(error: &rustls::Error) -> Option<&webpki::Error> {
    let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return None;
    };
    other.0.downcast_ref()
}
