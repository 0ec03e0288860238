//! Reads a registry's error reply: what it says, and whether another request may work.

use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use tokio::time::timeout;

use super::host::host_of;
use super::transport::RegistryResponse;
use crate::error::{Error, ErrorKind};
use crate::net::is_temporary;
use crate::oci::encoded::decode_document;
use crate::reason::Reason;
use crate::text::printable;

/// The status is enough for an error, so the explanation in the body gets only this much room and
/// time.
const MAX_EXPLANATION_BYTES: usize = 16 << 10;
const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(1);

/// Where a JSON body may have its explanation, in order of preference.
const MESSAGE_POINTERS: [&str; 5] =
    ["/errors/0/message", "/errors/0/code", "/error_description", "/message", "/error"];
const DETAIL_POINTERS: [&str; 2] = ["/errors/0/detail", "/details"];

#[derive(Clone)]
pub struct ErrorReply {
    pub host: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    explanation: Option<String>,
}

impl ErrorReply {
    /// Reading the body also frees the connection for the next request.
    pub async fn read(response: RegistryResponse) -> Self {
        let RegistryResponse { target, status, headers, mut body } = response;
        let mut bytes = Vec::new();
        let read = async {
            while bytes.len() < MAX_EXPLANATION_BYTES
                && let Ok(Some(chunk)) = body.chunks.try_next().await
            {
                bytes.extend_from_slice(&chunk);
            }
        };
        let _ = timeout(EXPLANATION_TIMEOUT, read).await;
        if body.is_encoded {
            bytes = decode_document(bytes).unwrap_or_default();
            bytes.truncate(MAX_EXPLANATION_BYTES);
        }

        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let explanation = explanation_in(&bytes, content_type.unwrap_or("text/plain"));
        Self { host: host_of(&target.url), status, headers, explanation }
    }

    /// Drops an explanation that repeats any of `secrets`, and hides each word that may be a signed
    /// URL.
    pub fn without_secrets(self, secrets: &[String]) -> Self {
        let Some(explanation) = &self.explanation else { return self };
        if secrets.iter().any(|secret| !secret.is_empty() && explanation.contains(secret)) {
            return self.without_explanation();
        }
        let has_query = |word: &str| word.contains('?') && word.contains('=');
        let words: Vec<_> =
            explanation.split(' ').map(|word| if has_query(word) { "..." } else { word }).collect();
        Self { explanation: Some(words.join(" ")), ..self }
    }

    pub fn without_explanation(self) -> Self {
        Self { explanation: None, ..self }
    }

    pub fn denies_access(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 403 | 404)
    }

    /// The status, and the server's explanation.
    pub fn summary(&self) -> String {
        match &self.explanation {
            Some(explanation) => format!("{} ({:.300})", self.status, printable(explanation)),
            None => self.status.to_string(),
        }
    }

    pub fn error(&self) -> Error {
        let mut message = format!("{} answered {}", self.host, self.summary());
        if is_temporary(self.status) {
            let pause = retry_after(&self.headers);
            if let Some(pause) = pause {
                let seconds = humantime::format_duration(Duration::from_secs(pause.as_secs()));
                message += &format!(", and asks for a pause of {seconds}");
            }
            return ErrorKind::Temporary.because(message).reason(self.reason()).retry_after(pause);
        }
        ErrorKind::Unavailable.because(message).reason(self.reason()).help(
            match self.status.as_u16() {
                401 | 403 => {
                    "check the image's name, and give credentials with --auth-file or --pull-secret"
                }
                404 => {
                    "check the repository's name and the tag, and that the image was pushed whole"
                }
                407 => {
                    "put the proxy's credentials in HTTP_PROXY, as http://USER:PASSWORD@HOST:PORT"
                }
                _ => "check that this host is a registry, and whether it expects TLS",
            },
        )
    }

    fn reason(&self) -> Reason {
        match self.status.as_u16() {
            401 | 403 => Reason::RegistryUnauthorized,
            404 => Reason::ImageNotFound,
            429 => Reason::RateLimited,
            _ => Reason::RegistryUnavailable,
        }
    }
}

/// An error's body has no fixed type. Registries vary the specification's envelope, and token
/// services and gateways use other fields, or plain text.
fn explanation_in(body: &[u8], content_type: &str) -> Option<String> {
    let Ok(json) = serde_json::from_slice::<Value>(body) else {
        let text = str::from_utf8(body).ok()?.trim();
        if !content_type.starts_with("text/plain") || text.starts_with(['<', '{']) {
            return None;
        }
        return text.lines().next().map(Into::into);
    };

    let message = first_text(&json, &MESSAGE_POINTERS);
    let detail = first_text(&json, &DETAIL_POINTERS);
    match (message, detail) {
        (Some(message), Some(detail)) if message != detail => Some(format!("{message}: {detail}")),
        _ => message.or(detail).map(Into::into),
    }
}

fn first_text<'a>(json: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    let mut texts = pointers.iter().filter_map(|pointer| json.pointer(pointer)?.as_str());
    texts.find(|text| !text.is_empty())
}

/// The header is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_explanation_is_found_in_each_form_but_not_in_a_page() {
        for (body, content_type, expected) in [
            (r#"{"errors":[{"code":"TAG_EXPIRED","message":"a"}]}"#, "", Some("a")),
            (r#"{"errors":[{"code":404,"message":"a","detail":{"b":1}}]}"#, "", Some("a")),
            (r#"{"errors":[{"code":"DENIED","message":"a","detail":"b"}]}"#, "", Some("a: b")),
            (r#"{"errors":[{"code":"DENIED","message":""}]}"#, "", Some("DENIED")),
            (r#"{"details":"a"}"#, "", Some("a")),
            (r#"{"error":"invalid_grant","error_description":"a"}"#, "", Some("a")),
            ("a\r\nb\n", "text/plain; charset=utf-8", Some("a")),
            ("<html>a</html>", "text/plain", None),
            ("a", "application/octet-stream", None),
            ("", "text/plain", None),
            ("{}", "", None),
        ] {
            assert_eq!(
                explanation_in(body.as_bytes(), content_type).as_deref(),
                expected,
                "{body}"
            );
        }
    }
}
