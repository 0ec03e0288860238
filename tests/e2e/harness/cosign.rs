//! Signs with the real cosign, which is told to ask no service but the registry.

use std::path::PathBuf;
use std::process::Command;

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{Ran, Run};

const OFFLINE: [&str; 4] =
    ["-y", "--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"];

pub fn cosign(arguments: &[&str]) -> Command {
    let mut command = Command::new("cosign");
    command.env("COSIGN_PASSWORD", "").args(arguments);
    command
}

pub struct KeyPair(TempDir);

impl KeyPair {
    pub fn new() -> Self {
        Self::of("-algorithm EC -pkeyopt ec_paramgen_curve:P-256")
    }

    /// Takes the options of `openssl genpkey`.
    pub fn of(options: &str) -> Self {
        let pair = Self(tempfile::tempdir().unwrap());
        pair.openssl(&format!("genpkey -out secret.pem {options}"));
        cosign(&["import-key-pair", "--key=secret.pem", "--output-key-prefix=cosign"])
            .current_dir(&pair.0)
            .run()
            .exits(0);
        pair
    }

    /// In the folder of the keys.
    pub fn openssl(&self, words: &str) {
        Command::new("openssl").args(words.split(' ')).current_dir(&self.0).run().exits(0);
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn flag(&self) -> String {
        format!("--verify-key={}", self.file("cosign.pub").display())
    }

    pub fn fingerprint(&self) -> String {
        self.openssl("pkey -in secret.pem -pubout -outform DER -out public.der");
        format!(
            "sha256:{}",
            hex::encode(Sha256::digest(std::fs::read(self.file("public.der")).unwrap()))
        )
    }

    /// `cosign sign` or `cosign attest`.
    pub fn command(&self, verb: &str, image: &str, as_a_bundle: bool) -> Command {
        let mut command = cosign(&[verb, image, &format!("--new-bundle-format={as_a_bundle}")]);
        command.args(OFFLINE).arg("--key").arg(self.file("cosign.key"));
        command
    }

    pub fn sign(&self, image: &str, as_a_bundle: bool) {
        self.command("sign", image, as_a_bundle).run().exits(0);
    }

    pub fn verify_command(&self, image: &str) -> Command {
        let mut command =
            cosign(&["verify", image, "--insecure-ignore-tlog", "--allow-http-registry"]);
        command.arg("--key").arg(self.file("cosign.pub"));
        command
    }

    pub fn verify(&self, image: &str, flags: &[&str]) -> Ran {
        self.verify_command(image).args(flags).run()
    }
}
