//! Values of the `Authorization` header. Each is marked as sensitive, which keeps it out of logs.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;

pub fn basic(user: &str, password: &str) -> Result<HeaderValue, &'static str> {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    sensitive(format!("Basic {encoded}"))
}

/// Trims the token, because a token from a file or a program often ends in a newline.
pub fn bearer(token: &str) -> Result<HeaderValue, &'static str> {
    sensitive(format!("Bearer {}", token.trim()))
}

fn sensitive(text: String) -> Result<HeaderValue, &'static str> {
    let mut header = HeaderValue::try_from(text)
        .map_err(|_| "the token has characters that no header may hold")?;
    header.set_sensitive(true);
    Ok(header)
}
