//! A webhook for the API server to call.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{Namespace, host_address};
use crate::support::{Run, Scratch};

impl Namespace {
    /// Has `respond` review the writes in this namespace that `rule` and `object_selector` match.
    /// The API server takes a moment to begin.
    pub fn register_mutating_webhook(
        &self,
        rule: Value,
        object_selector: Value,
        respond: impl Fn(Value) -> Value + Copy + Send + 'static,
    ) {
        let (folder, host) = (Scratch::demo(), host_address());
        let request =
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=webhook -keyout key -out crt -addext";
        let mut openssl = Command::new("openssl");
        openssl.args(request.split(' ')).arg(format!("subjectAltName=IP:{host}"));
        openssl.current_dir(folder.path()).run().exits(0);
        let listener = TcpListener::bind((host, 0)).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let pair = ["crt", "key"].map(|file| folder.read(file).into_bytes());
        serve_webhook(listener, move || Some(pair.clone()), respond);

        self.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": self.metadata_of_dependent(),
            "webhooks": [{
                "name": "mutate.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(folder.read("crt"))},
                "namespaceSelector": self.selector(),
                "objectSelector": object_selector,
                "rules": [rule],
            }],
        }));
    }
}

/// The `response` that admits an object with these JSON patches.
pub fn patch_response(patches: &[Value]) -> Value {
    let patch = BASE64_STANDARD.encode(json!(patches).to_string());
    json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
}

/// Answers until the test process ends. For each connection, `certificate` gives the current one and
/// its key, in PEM. `respond` gives the `response` of a review for its `request`.
pub fn serve_webhook(
    listener: TcpListener,
    certificate: impl Fn() -> Option<[Vec<u8>; 2]> + Send + 'static,
    respond: impl Fn(Value) -> Value + Copy + Send + 'static,
) {
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            if let Some([certificate, key]) = certificate() {
                let stream = StreamOwned::new(connection(&certificate, &key), socket);
                std::thread::spawn(move || answer(stream, respond));
            }
        }
    });
}

#[allow(deprecated, reason = "ring is the one provider that the crate is built with")]
fn connection(certificate: &[u8], key: &[u8]) -> ServerConnection {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(certificate).unwrap()],
            PrivateKeyDer::from_pem_slice(key).unwrap(),
        );
    ServerConnection::new(Arc::new(config.unwrap())).unwrap()
}

fn answer(
    stream: StreamOwned<ServerConnection, TcpStream>,
    respond: impl Fn(Value) -> Value,
) -> std::io::Result<()> {
    let (mut stream, mut length) = (BufReader::new(stream), 0);
    for line in stream.by_ref().lines() {
        let line = line?.to_lowercase();
        if line.is_empty() {
            break;
        }
        if let Some(number) = line.strip_prefix("content-length: ") {
            length = number.parse().unwrap();
        }
    }
    let mut review: Value = serde_json::from_reader(stream.by_ref().take(length))?;
    let request = review["request"].take();
    let uid = request["uid"].clone();
    review["response"] = respond(request);
    review["response"]["uid"] = uid;
    let body = review.to_string();
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
    write!(stream.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    stream.get_mut().flush()
}
