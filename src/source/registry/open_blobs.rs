//! Blobs that need no login, streamed by oci-client.
//!
//! Its client follows redirects by itself, with one trust for all hosts, and can repeat a header to
//! the wrong one. So it is never given a credential, a client certificate or leave to skip a check.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt};
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};
use oci_client::{Client, Reference};
use reqwest::Url;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::failure;
use super::transport::{Transport, USER_AGENT, host_of};
use super::trust::{Trust, first_system_root};
use crate::error::{ErrorKind, Result};
use crate::proxies::Proxies;
use crate::source::digest::Digest;
use crate::source::image::Body;
use crate::source::reference::canonical_host;

/// oci-client collects an error's body with no limit before it returns. It gets at most a read
/// buffer (400 KiB) each time that it is woken, so this bounds the body. A hop takes under ten.
const MAX_WAKE_UPS: usize = 32;
/// oci-client hides `Retry-After`. This stands in until the next attempt, which can see it.
const UNSEEN_RETRY_AFTER: Duration = Duration::from_secs(1);

/// `None` where oci-client cannot be used.
pub type PendingClient = Shared<BoxFuture<'static, Option<Client>>>;

/// One client for each registry.
#[derive(Default)]
pub struct Clients(Mutex<BTreeMap<String, PendingClient>>);

impl Clients {
    /// Building one reads the system's roots, so it runs on a thread beside the manifest's request.
    pub async fn start(&self, transport: &Transport, registry: &Url) -> PendingClient {
        let start = || {
            let (trust, url) = (transport.trust.clone(), registry.clone());
            let (proxies, connect_timeout) =
                (transport.proxies.clone(), transport.connect_timeout());
            let built =
                tokio::task::spawn_blocking(move || build(&trust, &proxies, &url, connect_timeout));
            built.map(|client| client.ok().flatten()).boxed().shared()
        };
        let origin = registry.origin().ascii_serialization();
        self.0.lock().await.entry(origin).or_insert_with(start).clone()
    }
}

fn build(
    trust: &Trust,
    proxies: &Proxies,
    registry: &Url,
    connect_timeout: Duration,
) -> Option<Client> {
    // Its constructor panics on a system with no roots.
    let any_root = first_system_root()?;
    let der = |root: &[u8]| Certificate { encoding: CertificateEncoding::Der, data: root.into() };
    let (protocol, tls_certs_only) = if registry.scheme() == "http" {
        // With none, it would read the system's a second time.
        (ClientProtocol::Http, vec![der(&any_root)])
    } else {
        let trust = trust.of(&canonical_host(&host_of(registry))).ok()?;
        if trust.has_identity() {
            return None;
        }
        (ClientProtocol::Https, trust.all_roots().map(|root| der(root)).collect())
    };
    let config = ClientConfig {
        protocol,
        tls_certs_only,
        connect_timeout: Some(connect_timeout),
        user_agent: USER_AGENT,
        ..proxies.for_oci_client()?
    };
    Client::try_from(config).ok()
}

/// `None` means that our own request must find out what is wrong: oci-client's errors lack the
/// headers that a login needs, and hold signed URLs.
pub async fn open(
    client: Client,
    transport: &Transport,
    url: &Url,
    repository: &str,
    digest: &Digest,
) -> Result<Option<Body>> {
    let (host, digest) = (host_of(url), digest.to_string());
    let image = Reference::with_digest(host.clone(), repository.to_owned(), digest.clone());
    // A task of its own is woken for this request alone. A bare digest has no `urls` to follow.
    let mut task = JoinSet::new();
    task.spawn(
        async move { within_wake_ups(client.pull_blob_stream(&image, digest.as_str())).await },
    );
    let reply = timeout(transport.patience, task.join_next()).await;
    let reply = reply.map(|joined| joined.and_then(Result::ok).flatten());
    let outcome = if matches!(reply, Ok(Some(Ok(_)))) { "200 OK" } else { "failed" };
    tracing::debug!("GET {url} (oci-client): {outcome}");
    match reply.map_err(|_| failure::of_silence(&transport.route(url), transport.patience))? {
        Some(Ok(blob)) => {
            // The caller checks the digest too, and can tell a body that was cut off from a wrong one.
            let is_digest =
                |error: &std::io::Error| error.get_ref().is_some_and(|it| it.is::<DigestError>());
            let chunks = blob
                .stream
                .take_while(move |chunk| std::future::ready(!chunk.as_ref().is_err_and(is_digest)));
            Ok(Some(transport.watched(url, blob.content_length, chunks)))
        }
        Some(Err(error)) if let Some(status) = asks_to_wait(&error) => Err(ErrorKind::Temporary
            .because(format!("{host} answered {status}"))
            .retry_after(Some(UNSEEN_RETRY_AFTER))),
        _ => Ok(None),
    }
}

fn asks_to_wait(error: &OciDistributionError) -> Option<u16> {
    match error {
        OciDistributionError::ServerError { code: code @ (429 | 503), .. } => Some(*code),
        OciDistributionError::RegistryError { envelope, .. } => {
            let mut codes = envelope.errors.iter().map(|error| &error.code);
            codes.any(|code| *code == OciErrorCode::Toomanyrequests).then_some(429)
        }
        _ => None,
    }
}

async fn within_wake_ups<T>(work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut wake_ups) = (pin!(work), 0..MAX_WAKE_UPS);
    poll_fn(|context| match wake_ups.next() {
        Some(_) => work.as_mut().poll(context).map(Some),
        None => Poll::Ready(None),
    })
    .await
}
