//! Values of the `Authorization` header. Each is marked as sensitive, which keeps it out of logs.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;

use crate::error::Result;

const UNFIT: &str = "the token has characters that no header may hold";

pub fn basic(user: &str, password: &str) -> Result<HeaderValue, &'static str> {
    sensitive(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

/// A token from a file or a program often ends in a newline.
pub fn bearer(token: &str) -> Result<HeaderValue, &'static str> {
    sensitive(format!("Bearer {}", token.trim()))
}

fn sensitive(text: String) -> Result<HeaderValue, &'static str> {
    let mut header = HeaderValue::try_from(text).map_err(|_| UNFIT)?;
    header.set_sensitive(true);
    Ok(header)
}
