//! A webhook for the API server to call.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

/// Gives the `response` of a review for its `request`.
type Respond = fn(Value) -> Value;

/// Answers until the test process ends. For each connection, `certificate` gives the current one and
/// its key, in PEM.
pub fn serve_webhook(
    listener: TcpListener,
    certificate: impl Fn() -> Option<[Vec<u8>; 2]> + Send + 'static,
    respond: Respond,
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
    respond: Respond,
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
