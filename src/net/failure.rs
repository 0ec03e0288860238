//! Why a request got no answer.

use http::StatusCode;
use rustls::{AlertDescription as Alert, CertificateError};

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
    #[error("the proxy answered {0}")]
    ProxyAnswered(StatusCode),
    /// By a SOCKS proxy, for good.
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
    /// No setting helps, so it is no matter of trust.
    #[error("its signature is wrong, or its key is RSA of under 2048 bits or of an unknown kind")]
    UnusableKey,
    #[error("it wants a client certificate that it trusts")]
    ClientCertificate,
    /// The two sides lack a common algorithm. Under TLS 1.2, a server that wants a client certificate
    /// may say the same.
    #[error("{0}")]
    Handshake(String),
    #[error("{0}")]
    NoAnswer(String),
}

impl Failure {
    pub fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let known = causes(error).find_map(|cause| {
            let of_tls = || cause.downcast_ref().map(Self::of_tls);
            cause.downcast_ref().cloned().or_else(of_tls)
        });
        known.unwrap_or_else(|| Self::NoAnswer(root_cause(error)))
    }

    fn of_tls(error: &rustls::Error) -> Self {
        use CertificateError::{BadSignature, UnknownIssuer};
        use rustls::Error::*;

        let handshake = || Self::Handshake(error.to_string());
        match (error, webpki_cause(error)) {
            (_, Some(webpki::Error::CaUsedAsEndEntity)) => Self::CaAsServer,
            (_, Some(webpki::Error::UnsupportedCertVersion)) => Self::BadCertificate(
                "it is of version 1, which has no subjectAltName to name a host".into(),
            ),
            (InvalidCertificate(UnknownIssuer | BadSignature), _) => Self::UnknownAuthority,
            (InvalidCertificate(why), _) => {
                Self::BadCertificate(printable(&why.to_string()).into())
            }
            (
                AlertReceived(
                    Alert::CertificateRequired | Alert::BadCertificate | Alert::UnknownCA,
                ),
                _,
            ) => Self::ClientCertificate,
            (InvalidMessage(_), _) => Self::NotTls,
            (AlertReceived(Alert::InternalError) | DecryptError, _) => {
                Self::NoAnswer(error.to_string())
            }
            (Other(other), _) => other.0.downcast_ref().cloned().unwrap_or_else(handshake),
            _ => handshake(),
        }
    }

    pub fn is_temporary(&self) -> bool {
        match self {
            Self::ProxyAnswered(status) => is_temporary(*status),
            other => {
                matches!(other, Self::NoNameserver(_) | Self::NoConnection(_) | Self::NoAnswer(_))
            }
        }
    }

    /// What to do about a failure that is the same for every kind of server.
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

    /// Whether it is the server's certificate that stands in the way.
    pub fn is_distrust(&self) -> bool {
        matches!(self, Self::UnknownAuthority | Self::CaAsServer | Self::BadCertificate(_))
    }
}

pub fn is_temporary(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..=599)
}

/// rustls passes some of webpki's errors on without a name of its own.
pub(super) fn webpki_cause(error: &rustls::Error) -> Option<&webpki::Error> {
    let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return None;
    };
    other.0.downcast_ref()
}
