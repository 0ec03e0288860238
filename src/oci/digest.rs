//! Content digests, as the OCI image specification writes them.

use std::fmt::{self, Display};

use sha2::{Digest as _, Sha256, Sha512};

use crate::error::{ErrorKind, Result};

/// Well-formed, and so safe in a URL, a path and a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest(String);

impl Digest {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let is_hex = |hex: &str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        match text.split_once(':').map(|(algorithm, hex)| (algorithm, hex.len(), is_hex(hex))) {
            Some(("sha256", 64, true) | ("sha512", 128, true)) => Ok(Self(text.to_owned())),
            _ => Err("a digest is sha256: and 64 lower-case hex digits, or sha512: and 128"),
        }
    }

    pub fn of(content: &[u8]) -> Self {
        Self(format!("sha256:{}", hex::encode(Sha256::digest(content))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The algorithm and twelve digits, which is how people know a layer.
    pub fn short(&self) -> &str {
        self.0.get(.."sha256:".len() + 12).unwrap_or(&self.0)
    }

    pub fn verifier(&self) -> Verifier {
        let state = if self.0.starts_with("sha512") {
            State::Sha512(Sha512::new())
        } else {
            State::Sha256(Sha256::new())
        };
        Verifier { expected: self.clone(), state }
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

pub struct Verifier {
    expected: Digest,
    state: State,
}

enum State {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Verifier {
    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::Sha256(state) => state.update(bytes),
            State::Sha512(state) => state.update(bytes),
        }
    }

    pub fn finish(self) -> Result<()> {
        let actual = match self.state {
            State::Sha256(state) => format!("sha256:{}", hex::encode(state.finalize())),
            State::Sha512(state) => format!("sha512:{}", hex::encode(state.finalize())),
        };
        if actual == self.expected.0 {
            return Ok(());
        }
        Err(ErrorKind::Invalid
            .because(format!("the content's digest is {actual}, not {}", self.expected))
            .help("this copy of the image is damaged or was altered: push or copy it again"))
    }
}
