//! What the end-to-end tests share. `e2e/run` describes the cluster in variables:
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KUBECONFIG` | An administrator's login |
//! | `REGISTRY` | A registry on plain HTTP that tests, the kubelet and pods all reach |
//! | `HOST_ADDRESS` | The address at which pods reach a server that a test starts |
//! | `UNPACKER_IMAGE` | Our `job` image, by digest |
//! | `FULL_IMAGE` | Our default image, by digest |
//! | `WITH_OPM_IMAGE` | Our `with-opm` image, in which a script that prints its arguments is opm |
//! | `UNPACKER_BIN` | The binary in the default image (optional: else cargo's) |
//! | `TESTBED` | The testbed's script |
//! | `CASES`, `FIRST_SEED` | How many cases a generated test tries, and which (optional) |

mod api;
mod bundles;
mod configmap;
mod cosign;
mod namespace;
mod registry;
mod strict;
mod webhook;

use std::ffi::OsStr;
use std::fmt::Debug;
use std::io::{Seek, Write};
use std::ops::Range;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

pub use self::api::ApiServer;
pub use self::bundles::{SMALL_PARTS, bundle_in_parts, demo_with_crds, read_back};
pub use self::configmap::{assert_stores, manifests_of, stored_files};
pub use self::cosign::{KeyPair, cosign};
pub use self::namespace::{JobEnd, Namespace};
pub use self::registry::{crane, push_bundle, push_catalog, registry};
pub use self::strict::{Injector, Sidecar, TEAM_LABEL, config_within_limits};
pub use self::webhook::{patch_response, serve_webhook};
use crate::support::{self, Run};

/// Generous, since the cluster shares its cores with the tests. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(240);
const POLL: Duration = Duration::from_millis(300);

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this test with e2e/run"))
}

/// The seeds of a generated test: `sample` of them from 0, unless the variables ask for others.
pub fn seeds(sample: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let first = number("FIRST_SEED").unwrap_or(0);
    first..first + number("CASES").unwrap_or(sample)
}

pub fn unpacker_image() -> String {
    variable("UNPACKER_IMAGE")
}

pub fn host_address() -> String {
    variable("HOST_ADDRESS")
}

/// The binary, as the cluster's administrator and with plain HTTP allowed for the registry.
pub fn unpacker(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let binary = std::env::var_os("UNPACKER_BIN").unwrap_or(support::BINARY.into());
    let mut command = Command::new(binary);
    command.env_clear().env("HOME", "/nonexistent").current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("KUBECONFIG", variable("KUBECONFIG")).env("BUNDLE_UNPACKER_PLAIN_HTTP", registry());
    command.args(arguments);
    command
}

pub fn kubectl(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new("kubectl");
    // Named outright, so that a test never falls back on the developer's own cluster.
    command.arg("--kubeconfig").arg(variable("KUBECONFIG")).args(arguments);
    command
}

/// The administrator's kubeconfig with `user` in place of the login.
pub fn kubeconfig_for(user: Value) -> NamedTempFile {
    let view = ["config", "view", "--raw", "--minify", "-o", "json"];
    let mut kubeconfig = kubectl(view).run().exits(0).json();
    kubeconfig["users"][0]["user"] = user;
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    file
}

pub trait Feed {
    /// Gives a command `input` as its standard input.
    fn feed(&mut self, input: impl ToString) -> &mut Self;
}

impl Feed for Command {
    fn feed(&mut self, input: impl ToString) -> &mut Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.to_string().as_bytes()).unwrap();
        file.rewind().unwrap();
        self.stdin(file)
    }
}

/// Asks until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    eventually_ok(what, || probe().ok_or("nothing"))
}

/// Like [`eventually`], for a probe that can say what it saw instead.
#[track_caller]
pub fn eventually_ok<T, E: Debug>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > PATIENCE => {
                panic!("gave up waiting for {what}; last seen: {seen:#?}")
            }
            Err(_) => std::thread::sleep(POLL),
        }
    }
}

/// `stem` with a random suffix, so that tests can run again on the same cluster.
pub fn unique(stem: &str) -> String {
    format!("{stem}-{:06x}", fastrand::u32(..1 << 24))
}

/// Whether a line of `-v`'s log tells of a request that changes the cluster.
pub fn is_a_write(line: &str) -> bool {
    let is = |method: &&str| line.starts_with(&format!("debug: {method} "));
    ["POST", "PUT", "PATCH", "DELETE"].iter().any(is) && !line.contains("?dryRun")
}
