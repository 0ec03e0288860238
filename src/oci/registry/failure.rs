//! Says what a failed request means, and whether another may work. No URL gets into a message.

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use oci_client::errors::OciEnvelope;
use reqwest::Response;
use rustls::{AlertDescription, CertificateError};
use tokio::time::timeout;

use super::host::host_of;
use super::trust::is_ca_as_server;
use crate::error::{Error, ErrorKind, causes, root_cause};
use crate::text::printable;

/// An explanation is a courtesy: it gets this much room and time, and the status speaks without it.
const MAX_EXPLANATION_BYTES: usize = 16 << 10;
const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(1);
/// What glibc, musl and macOS say when DNS has answered that there is no such name.
const NO_SUCH_HOST: [&str; 3] =
    ["Name or service not known", "Name does not resolve", "nodename nor servname"];

/// A reply that is not the content.
#[derive(Clone)]
pub struct ErrorReply {
    pub host: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    explanation: Option<String>,
}

impl ErrorReply {
    /// Reading the body also frees the connection for the next request.
    pub async fn read(mut response: Response) -> Self {
        let mut body = Vec::new();
        let read = async {
            while body.len() < MAX_EXPLANATION_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        };
        let _ = timeout(EXPLANATION_TIMEOUT, read).await;
        let envelope = serde_json::from_slice::<OciEnvelope>(&body).ok();
        let first = envelope.and_then(|envelope| envelope.errors.into_iter().next());
        Self {
            host: host_of(response.url()),
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            explanation: first.map(|error| error.message).filter(|words| !words.is_empty()),
        }
    }

    /// Drops an explanation that repeats any of `secrets`, or holds a URL that may be signed.
    pub fn without(mut self, secrets: &[&str]) -> Self {
        self.explanation.take_if(|words| {
            words.contains('?') && words.contains('=')
                || secrets.iter().any(|secret| !secret.is_empty() && words.contains(*secret))
        });
        self
    }

    pub fn unexplained(self) -> Self {
        Self { explanation: None, ..self }
    }

    pub fn error(&self) -> Error {
        let Self { host, status, .. } = self;
        let mut message = format!("{host} answered {status}");
        if let Some(words) = &self.explanation {
            message = format!("{message} ({:.200})", printable(words));
        }
        if is_temporary(*status) {
            return ErrorKind::Temporary.because(message).retry_after(retry_after(&self.headers));
        }
        ErrorKind::Unavailable.because(message).help(match status.as_u16() {
            401 | 403 => {
                "check the image's name, and give credentials with --auth-file or --pull-secret"
            }
            404 => "check the repository's name and the tag, and that the image was pushed whole",
            407 => "put the proxy's credentials in HTTP_PROXY, as http://USER:PASSWORD@HOST:PORT",
            _ => "check that this host is a registry, and whether it expects TLS",
        })
    }
}

pub fn is_temporary(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..=599)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

pub fn of_silence(route: &str, patience: Duration) -> Error {
    ErrorKind::Temporary.because(format!("{route} sent nothing for {patience:.0?}"))
}

pub fn of_body(error: &(dyn std::error::Error + 'static), route: &str) -> Error {
    let cause = root_cause(error);
    ErrorKind::Temporary.because(format!("the reply from {route} was cut off: {cause}"))
}

pub fn is_refused_tunnel(error: &reqwest::Error) -> bool {
    root_cause(error) == "tunnel error: unsuccessful"
}

pub fn of_tunnel(status: Option<StatusCode>, route: &str) -> Error {
    let refusal = status.filter(|status| !status.is_success());
    let answer = refusal.map_or("refused".into(), |status| format!("answered {status}"));
    let is_final = refusal.is_some_and(|status| !is_temporary(status));
    let kind = if is_final { ErrorKind::Unavailable } else { ErrorKind::Temporary };
    let help = match refusal.map(|status| status.as_u16()) {
        Some(401 | 407) => {
            "put the proxy's credentials in HTTPS_PROXY, as http://USER:PASSWORD@HOST:PORT"
        }
        _ => "have the proxy allow this host, list the host in NO_PROXY, or pass --mirror",
    };
    kind.because(format!("cannot connect to {route}: the proxy {answer}")).help(help)
}

pub fn of_network(error: reqwest::Error, host: &str, route: &str) -> Error {
    let error = error.without_url();
    if let Some(tls) = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        return of_tls(tls, host);
    }
    let cause = if error.is_timeout() { "timed out".into() } else { root_cause(&error) };
    let verb = if error.is_connect() { "cannot connect to" } else { "no answer from" };
    let message = format!("{verb} {route}: {cause}");
    if NO_SUCH_HOST.iter().any(|words| cause.contains(words)) {
        ErrorKind::Unavailable.because(message).help("check the host's name, or pass --mirror")
    } else if cause.contains("proxy authorization required") {
        of_tunnel(Some(StatusCode::PROXY_AUTHENTICATION_REQUIRED), route)
    } else if error.is_connect() {
        let help = "check the address, HTTPS_PROXY and NO_PROXY, or pass --mirror";
        ErrorKind::Temporary.because(message).help(help)
    } else {
        ErrorKind::Temporary.because(message)
    }
}

fn of_tls(error: &rustls::Error, host: &str) -> Error {
    use rustls::Error::{AlertReceived, DecryptError, InvalidCertificate, InvalidMessage};

    let skip = format!("--insecure-skip-tls-verify {host}");
    let untrusted = |why: String| format!("the certificate of {host} is not trusted: {why}");
    let add_root = format!("pass its CA's certificate with --ca-file, or pass {skip}");
    let reissue = format!("have the certificate issued again, or pass {skip}");
    let allow_http = format!("pass --plain-http {host} if the network is trusted");
    let (message, help) = match error {
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            (untrusted("an unknown authority signed it".into()), add_root)
        }
        _ if is_ca_as_server(error) => (untrusted("it is self-signed".into()), add_root),
        InvalidCertificate(why) => (untrusted(printable(&why.to_string()).into()), reissue),
        InvalidMessage(_) => (format!("{host} does not speak TLS"), allow_http),
        AlertReceived(AlertDescription::InternalError) | DecryptError => {
            return ErrorKind::Temporary.because(format!("TLS with {host} failed: {error}"));
        }
        _ => {
            let help = "if it wants a client certificate, put NAME.cert and NAME.key in certs.d";
            (format!("TLS with {host} failed: {error}"), format!("{help}/{host}"))
        }
    };
    ErrorKind::Unavailable.because(message).help(help)
}
