//! Values of the `Authorization` header. Each is marked as sensitive, which keeps it out of logs.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use url::Url;

pub fn basic(user: &str, password: &str) -> Result<HeaderValue, &'static str> {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    sensitive(format!("Basic {encoded}"))
}

/// Trims the token, because a token from a file or a program often ends in a newline.
pub fn bearer(token: &str) -> Result<HeaderValue, &'static str> {
    sensitive(format!("Bearer {}", token.trim()))
}

/// The header for the credentials in a URL, if it has any.
pub fn of_url(url: &Url) -> Option<HeaderValue> {
    let (user, password) = credentials_in(url)?;
    basic(&user, &password).ok()
}

/// The user name and the password in a URL.
pub(super) fn credentials_in(url: &Url) -> Option<(String, String)> {
    let user = percent_decode_str(url.username()).decode_utf8_lossy();
    let password = percent_decode_str(url.password().unwrap_or("")).decode_utf8_lossy();
    if user.is_empty() && password.is_empty() {
        return None;
    }
    Some((user.into_owned(), password.into_owned()))
}

fn sensitive(text: String) -> Result<HeaderValue, &'static str> {
    let mut header = HeaderValue::try_from(text)
        .map_err(|_| "the token has characters that no header may hold")?;
    header.set_sensitive(true);
    Ok(header)
}
