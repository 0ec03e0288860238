//! TLS in front of a scripted server, since no credentials are sent without it.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::server::Server;
use crate::support::fixture;

/// What the certificate names.
pub const NAME: &str = "a.test";

pub fn pem(name: &str) -> PathBuf {
    fixture(&format!("tls/{name}.pem"))
}

/// Gives the URL at which `server` answers with a certificate that `ca` signed.
pub fn in_front_of(server: &Server) -> String {
    let certificate = CertificateDer::from_pem_file(pem("p256")).unwrap();
    let key = PrivateKeyDer::from_pem_file(pem("p256")).unwrap();
    #[allow(deprecated, reason = "it is the provider that the program has")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ServerConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = builder.with_single_cert(vec![certificate], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (url, behind) =
        (format!("https://{}", listener.local_addr().unwrap()), server.host.clone());
    let serve = async move {
        let listener = TcpListener::from_std(listener).unwrap();
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(relay(acceptor.clone(), stream, behind.clone()));
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    std::thread::spawn(move || runtime.block_on(serve));
    url
}

async fn relay(acceptor: TlsAcceptor, stream: TcpStream, behind: String) -> std::io::Result<()> {
    let mut client = acceptor.accept(stream).await?;
    let mut server = TcpStream::connect(behind).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
