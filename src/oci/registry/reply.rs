//! A reply that is not the content: what it says, and whether another request may work.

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
use crate::text::printable;

/// An explanation is a courtesy: it gets this much room and time, and the status speaks without it.
const MAX_EXPLANATION_BYTES: usize = 16 << 10;
const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ErrorReply {
    pub host: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    explanation: Option<String>,
}

impl ErrorReply {
    /// Reading the body also frees the connection for the next request.
    pub async fn read(
        RegistryResponse { url, status, headers, mut body }: RegistryResponse,
    ) -> Self {
        let mut bytes = Vec::new();
        let read = async {
            while bytes.len() < MAX_EXPLANATION_BYTES
                && let Ok(Some(chunk)) = body.chunks.try_next().await
            {
                bytes.extend_from_slice(&chunk);
            }
        };
        let _ = timeout(EXPLANATION_TIMEOUT, read).await;
        let content_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let explanation = explanation_in(&bytes, content_type.unwrap_or("text/plain"));
        Self { host: host_of(&url), status, headers, explanation }
    }

    /// Drops an explanation that repeats any of `secrets`, and each word that may be a signed URL.
    pub fn without(self, secrets: &[String]) -> Self {
        let is_echo =
            |words: &String| secrets.iter().any(|it| !it.is_empty() && words.contains(it));
        let unsigned = |words: String| {
            let has_query = |word: &str| word.contains('?') && word.contains('=');
            let words = words.split(' ').map(|word| if has_query(word) { "..." } else { word });
            Vec::from_iter(words).join(" ")
        };
        Self { explanation: self.explanation.filter(|it| !is_echo(it)).map(unsigned), ..self }
    }

    pub fn unexplained(self) -> Self {
        Self { explanation: None, ..self }
    }

    /// The status, and the server's words.
    pub fn summary(&self) -> String {
        let words = self.explanation.as_ref().map(|it| format!(" ({:.300})", printable(it)));
        format!("{}{}", self.status, words.unwrap_or_default())
    }

    pub fn error(&self) -> Error {
        let message = format!("{} answered {}", self.host, self.summary());
        if is_temporary(self.status) {
            let pause = retry_after(&self.headers);
            let whole =
                pause.map(|it| humantime::format_duration(Duration::from_secs(it.as_secs())));
            let asks =
                whole.map(|it| format!(", and asks for a pause of {it}")).unwrap_or_default();
            return ErrorKind::Temporary.because(message + &asks).retry_after(pause);
        }
        ErrorKind::Unavailable.because(message).help(match self.status.as_u16() {
            401 | 403 => {
                "check the image's name, and give credentials with --auth-file or --pull-secret"
            }
            404 => "check the repository's name and the tag, and that the image was pushed whole",
            407 => "put the proxy's credentials in HTTP_PROXY, as http://USER:PASSWORD@HOST:PORT",
            _ => "check that this host is a registry, and whether it expects TLS",
        })
    }
}

/// Registries add codes of their own to the specification's envelope. Token services and gateways
/// use other fields, or plain text.
fn explanation_in(body: &[u8], content_type: &str) -> Option<String> {
    let Ok(json) = serde_json::from_slice::<Value>(body) else {
        let text = str::from_utf8(body).ok()?.trim();
        let is_plain = content_type.starts_with("text/plain") && !text.starts_with(['<', '{']);
        return text.lines().next().filter(|_| is_plain).map(Into::into);
    };
    let text_at = |path: &&str| json.pointer(path)?.as_str().filter(|it| !it.is_empty());
    let main = ["/errors/0/message", "/errors/0/code", "/error_description", "/message", "/error"];
    let main = main.iter().find_map(text_at);
    let detail = ["/errors/0/detail", "/details"].iter().find_map(text_at);
    let both = Vec::from_iter(main.into_iter().chain(detail.filter(|it| Some(*it) != main)));
    (!both.is_empty()).then(|| both.join(": "))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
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
