//! Content digests, as the OCI image specification writes them.

use std::fmt::{self, Display};

use ring::digest::{Context, SHA256, SHA512, digest};

use crate::error::{ErrorKind, Result};
use crate::reason::Reason;

/// A digest is always well-formed, so it is safe in a URL, a path and a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest(String);

impl Digest {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (algorithm, hex) = text.split_once(':').unwrap_or_default();
        let has_right_length = matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128));
        if has_right_length && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Ok(Self(text.to_owned()));
        }
        Err("a digest is sha256: and 64 lower-case hex digits, or sha512: and 128")
    }

    pub fn of(content: &[u8]) -> Self {
        Self(format!("sha256:{}", hex::encode(digest(&SHA256, content))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The algorithm and twelve digits, as docker shows a layer.
    pub fn short(&self) -> &str {
        self.0.get(.."sha256:".len() + 12).unwrap_or(&self.0)
    }

    pub fn verifier(&self) -> DigestVerifier {
        let algorithm = if self.0.starts_with("sha512") { &SHA512 } else { &SHA256 };
        DigestVerifier { expected: self.clone(), state: Context::new(algorithm) }
    }

    pub fn verify(&self, content: &[u8]) -> Result<()> {
        let mut verifier = self.verifier();
        verifier.update(content);
        verifier.finish()
    }
}

impl Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub struct DigestVerifier {
    expected: Digest,
    state: Context,
}

impl DigestVerifier {
    pub fn update(&mut self, bytes: &[u8]) {
        self.state.update(bytes);
    }

    pub fn finish(self) -> Result<()> {
        let (algorithm, _) = self.expected.0.split_once(':').unwrap_or_default();
        let actual = format!("{algorithm}:{}", hex::encode(self.state.finish()));
        if actual == self.expected.0 {
            return Ok(());
        }
        Err(ErrorKind::Invalid
            .because(format!("the content's digest is {actual}, not {}", self.expected))
            .reason(Reason::DigestMismatch)
            .help("this copy of the image is damaged or was altered: push or copy it again"))
    }
}
