//! The reason of each failure to fetch, in the JSON log and in the library's error.

use std::process::Command;
use std::time::Duration;

use bundle_unpacker::{Fetcher, PullOptions, Reason};
use serde_json::{Value, json};

use super::image::Image;
use super::signatures::signer::{Signer, attach};
use super::unpack;
use crate::catalog::Catalog;
use crate::connect::tls::in_front_of;
use crate::server::{Fault, Reply, Server};
use crate::support::{Run, Scratch};

/// Only the failures that are tried again use it up.
const TIMEOUT: Duration = Duration::from_secs(6);

#[track_caller]
fn logged_reason(command: &mut Command) -> String {
    let ran = command.arg("--log-format=json").run();
    let last: Value = serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
    last["reason"].as_str().unwrap_or_else(|| panic!("{ran:?}")).to_owned()
}

#[track_caller]
fn assert_reason(source: &str, options: &PullOptions, expected: Reason) {
    let mut command = unpack(source, &[]);
    command.arg(format!("--timeout={}s", TIMEOUT.as_secs()));
    for (flag, values) in [
        ("--plain-http", &options.plain_http),
        ("--mirror", &options.mirrors),
        ("--catalog", &options.catalogs),
    ] {
        command.args(values.iter().map(|value| format!("{flag}={value}")));
    }
    for (flag, paths) in [
        ("--auth-file", options.auth_files.as_slice()),
        ("--verify-key", &options.verify_keys),
        ("--signature-policy", options.signature_policy.as_slice()),
        ("--registries-conf", options.registries_conf.as_slice()),
    ] {
        command.args(paths.iter().map(|path| format!("{flag}={}", path.display())));
    }
    assert_eq!(logged_reason(&mut command), expected.to_string(), "{command:?}");

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let fetcher = Fetcher::new(options.clone()).timeout(TIMEOUT);
    let fetched = runtime.block_on(fetcher.fetch(&source.parse().unwrap()));
    let error = fetched.and_then(|files| files.check()).err().unwrap();
    assert_eq!(error.reason, expected, "{error}");
}

fn plain_http(servers: &[&Server]) -> PullOptions {
    let mut options = PullOptions::default();
    options.plain_http = servers.iter().map(|server| server.host.clone()).collect();
    options
}

fn answering(status: u16) -> Server {
    Server::start(move |_| Reply::new(status, "").header("retry-after", "3600"))
}

fn silent() -> Server {
    Server::start(|_| Reply::new(200, "").fault(Fault::Silence))
}

#[test]
fn the_commonest_failures_differ_whatever_the_other_endpoint_does() {
    let (signer, files) = (Signer::new(), Scratch::demo());
    let asks_for_login = Server::start(|_| Reply::new(401, "").header("www-authenticate", "Basic"));
    let untrusted = in_front_of(&Image::demo().serve()).replace("https://", "");
    let failing = [
        (Image::demo().serve().host, Reason::SignatureMissing),
        (Signer::new().signed_demo().serve().host, Reason::SignatureInvalid),
        (answering(404).host, Reason::ImageNotFound),
        (asks_for_login.host.clone(), Reason::RegistryUnauthorized),
        (answering(429).host, Reason::RateLimited),
        (untrusted.clone(), Reason::UntrustedCertificate),
    ];
    let login = json!({&asks_for_login.host: {"username": "user", "password": "wrong"}});
    files.write("auth.json", login.to_string());

    for (host, reason) in failing {
        let mut options = PullOptions::default();
        options.verify_keys = vec![signer.file.path().into()];
        options.auth_files = vec![files.path().join("auth.json")];
        if host != untrusted {
            options.plain_http.push(host.clone());
        }
        assert_reason(&format!("{host}/team/demo:v1"), &options, reason);

        for status in [404, 503] {
            let other = answering(status);
            options.plain_http.push(other.host.clone());
            options.mirrors = vec![format!("{host}={}", other.host)];
            assert_reason(&format!("{host}/team/demo:v1"), &options, reason);

            // While the origin is down, a mirror cannot tell that an image does not exist.
            let is_unknown = status == 503 && reason == Reason::ImageNotFound;
            let reason = if is_unknown { Reason::RegistryUnavailable } else { reason };
            options.mirrors = vec![format!("{}={host}", other.host)];
            assert_reason(&format!("{}/team/demo:v1", other.host), &options, reason);
        }
    }
}

#[test]
fn a_reason_outlasts_the_retries_and_the_deadline() {
    let then_silent = || {
        Server::start(|request| match request.repeat {
            0 => Reply::new(429, ""),
            _ => Reply::new(200, "").fault(Fault::Silence),
        })
    };
    let cases = [
        (Server::start(|_| Reply::new(429, "")), answering(404), Reason::RateLimited),
        (Server::start(|_| Reply::new(500, "")), answering(503), Reason::RegistryUnavailable),
        (answering(503), answering(404), Reason::RegistryUnavailable),
        (silent(), silent(), Reason::RegistryUnavailable),
        (silent(), answering(403), Reason::RegistryUnauthorized),
        (then_silent(), answering(404), Reason::ImageNotFound),
    ];
    std::thread::scope(|scope| {
        for (origin, mirror, reason) in &cases {
            let mut options = plain_http(&[origin, mirror]);
            options.mirrors = vec![format!("{}={}", origin.host, mirror.host)];
            scope.spawn(move || assert_reason(&origin.image(), &options, *reason));
        }
    });
}

#[test]
fn a_damaged_image_differs_from_one_that_was_altered() {
    let altered = Image::demo().serve_with(|request, mut reply| {
        if request.is_blob() {
            reply.body[0] ^= 1;
        }
        reply
    });
    let mut wrong_size = Image::demo();
    wrong_size.top["layers"][0]["size"] = 1.into();
    for (server, reason) in [
        (altered, Reason::DigestMismatch),
        (wrong_size.serve(), Reason::DigestMismatch),
        (Image::of(&[vec![1; 2000]]).serve(), Reason::InvalidImage),
        (Server::start(|_| Reply::new(200, "[]")), Reason::InvalidImage),
        (answering(400), Reason::RegistryUnavailable),
    ] {
        assert_reason(&server.image(), &plain_http(&[&server]), reason);
    }
}

#[test]
fn settings_that_forbid_a_source_have_their_own_reasons() {
    let (server, files) = (Image::demo().serve(), Scratch::demo());
    files.write("conf", format!("[[registry]]\nlocation = '{}'\nblocked = true", server.host));
    files.write("policy.json", r#"{"default": [{"type": "reject"}]}"#);

    let mut options = plain_http(&[&server]);
    options.registries_conf = Some(files.path().join("conf"));
    assert_reason(&server.image(), &options, Reason::RegistryBlocked);
    let mut options = plain_http(&[&server]);
    options.signature_policy = Some(files.path().join("policy.json"));
    assert_reason(&server.image(), &options, Reason::RejectedByPolicy);
}

#[test]
fn a_directory_and_an_image_with_only_an_attestation_are_unsigned() {
    let (signer, mut image) = (Signer::new(), Image::demo());
    let attestation = signer.bundle("https://slsa.dev/provenance/v1", &image.digest());
    attach(&mut image, &attestation);
    let server = image.serve();
    let mut options = plain_http(&[&server]);
    options.verify_keys = vec![signer.file.path().into()];
    for source in [&server.image(), "./tests/fixtures/demo"] {
        assert_reason(source, &options, Reason::SignatureMissing);
    }

    // A Secret that cannot be read is not what keeps this image out.
    let locked = Image::demo().serve_with(|request, reply| match request.authorization() {
        _ if request.path.starts_with("/token") => Reply::new(200, r#"{"token": "a"}"#),
        Some(_) => reply,
        None => Reply::new(401, "")
            .header("www-authenticate", &format!("Bearer realm=\"{}/token\"", request.origin())),
    });
    let mut command = super::pull(&locked);
    command.args([signer.flag().as_str(), "--pull-secret=mine"]);
    assert_eq!(logged_reason(&mut command), "SignatureMissing");
}

#[test]
fn what_is_missing_on_disk_has_a_reason() {
    let (options, folder) = (PullOptions::default(), tempfile::tempdir().unwrap());
    for source in ["./absent", "oci:./absent", "oci-archive:./absent", "docker-archive:./absent"] {
        assert_reason(source, &options, Reason::SourceNotFound);
    }
    Image::demo().write_layout(folder.path(), &["v1"]);
    assert_reason(&format!("oci:{}:v2", folder.path().display()), &options, Reason::ImageNotFound);
}

#[test]
fn a_name_that_dns_cannot_know_has_a_reason() {
    // No query can hold so long a label, so no nameserver is asked.
    let image = format!("{}.invalid/demo:v1", "a".repeat(64));
    assert_eq!(logged_reason(&mut unpack(&image, &[])), "HostNotFound");
}

#[test]
fn a_catalogs_failures_differ() {
    let server = Image::demo().serve();
    let catalog = Catalog::of(&format!(
        "other stable 1.0.0; image {0}\nneedy stable 1.0.0; needs absent >=1.0.0; image {0}",
        server.image()
    ));
    let mut options = plain_http(&[&server]);
    options.catalogs = vec![catalog.0.path().display().to_string()];
    for source in ["package:absent", "package:other/absent", "package:other@2.0.0"] {
        assert_reason(source, &options, Reason::PackageNotFound);
    }
    // The image is the bundle of another package.
    assert_reason("package:other", &options, Reason::InvalidCatalog);

    let mut command = unpack("package:needy", &[&server]);
    command.args([catalog.flag().as_str(), "--with-dependencies"]);
    assert_eq!(logged_reason(&mut command), "RequirementsNotMet");

    std::fs::write(catalog.0.path().join("broken.yaml"), "schema: [").unwrap();
    assert_reason("package:absent", &options, Reason::InvalidCatalog);
    options.catalogs = vec![server.image()];
    assert_reason("package:other", &options, Reason::InvalidCatalog);
}
