//! The kinds of certificate that a test's server may have.

use std::path::Path;
use std::process::Command;

use crate::harness::host_address;
use crate::support::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tls {
    PrivateCa,
    /// The server shows the CA's own certificate.
    SelfSigned,
    /// The client trusts the server's own certificate, and not its CA.
    Pinned,
    Sha512,
    /// Such a certificate can name no host, so it works only unverified.
    Version1,
    /// In the rest, the client must show a certificate too.
    Mutual,
    MutualP521,
    MutualVersion1,
}

impl Tls {
    pub const ALL: [Self; 8] = {
        use Tls::*;
        [PrivateCa, SelfSigned, Pinned, Sha512, Version1, Mutual, MutualP521, MutualVersion1]
    };

    pub fn is_mutual(self) -> bool {
        matches!(self, Self::Mutual | Self::MutualP521 | Self::MutualVersion1)
    }

    /// Writes `NAME.crt` and `NAME.key` for `ca`, `server` and `client`, and `trusted.crt`.
    pub fn issue(self, folder: &Path) {
        let openssl = |line: String| {
            Command::new("openssl").args(line.split(' ')).current_dir(folder).run().exits(0)
        };
        let copy =
            |from: &str, to: &str| std::fs::copy(folder.join(from), folder.join(to)).unwrap();
        let curve = if self == Self::MutualP521 { "P-521" } else { "P-256" };
        let hash =
            if matches!(self, Self::Sha512 | Self::MutualP521) { "sha512" } else { "sha256" };
        let request = |name: &str| {
            let key =
                format!("-nodes -newkey ec -pkeyopt ec_paramgen_curve:{curve} -keyout {name}.key");
            format!("req -{hash} {key} -subj /CN={name} -out {name}.crt")
        };
        let named = format!("-x509 -days 2 -addext subjectAltName=IP:{}", host_address());
        openssl(format!("{} {named}", request("ca")));
        let signed = "-CA ca.crt -CAkey ca.key";
        for (name, in_version_1) in [("server", Self::Version1), ("client", Self::MutualVersion1)] {
            if self == in_version_1 {
                openssl(request(name));
                openssl(format!("x509 -req -in {name}.crt {signed} -days 2 -out {name}.crt"));
                openssl(format!("x509 -in {name}.crt -text")).prints("Version: 1 ");
            } else {
                openssl(format!(
                    "{} {named} {signed} -addext basicConstraints=CA:FALSE",
                    request(name)
                ));
            }
        }
        if self == Self::SelfSigned {
            copy("ca.crt", "server.crt");
            copy("ca.key", "server.key");
        }
        copy(if self == Self::Pinned { "server.crt" } else { "ca.crt" }, "trusted.crt");
    }
}
