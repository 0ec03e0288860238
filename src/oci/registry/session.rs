//! The requests of one pull from one repository.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderValue, StatusCode};
use tokio::sync::Mutex;
use url::Url;

use super::auth::{AcceptedHeader, Auth};
use super::challenge::Challenge;
use super::host::{InsecureHosts, host_of};
use super::refusal::Attempts;
use super::reply::ErrorReply;
use super::stall::StallTimer;
use super::target::Target;
use super::token::{Answer, TokenClient};
use super::transport::{RegistryRequest, RegistryResponse, RegistryTransport};
use crate::error::{ErrorKind, Result};
use crate::oci::blob::BlobStream;
use crate::oci::credentials::Keyring;
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore};
use crate::oci::manifest::{Descriptor, MANIFEST_TYPES, Manifest};
use crate::oci::mirrors::PullEndpoint;
use crate::oci::reference::{DOCKER_HUB, DOCKER_HUB_ENDPOINT, Reference};
use crate::retry::Deadline;

/// What `insecure = true` in a registries.conf allows for an endpoint, in addition to the flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Insecurity {
    None,
    /// TLS with any certificate.
    Unverified,
    /// Plain HTTP without credentials, since only `--plain-http` allows sending those unencrypted.
    AnonymousHttp,
}

/// What all the pulls of one client share.
pub struct ClientState {
    pub transport: RegistryTransport,
    pub insecure_hosts: InsecureHosts,
    pub keyring: Keyring,
    pub deadline: Deadline,
    /// The `Authorization` that each repository last accepted, for the next pull to start with.
    pub accepted_headers: Mutex<BTreeMap<Url, AcceptedHeader>>,
}

pub struct Session<'a> {
    pub(super) shared: &'a ClientState,
    pub reference: Reference,
    /// Tells a proxy of several registries which of them we mean.
    namespace_proxy: Option<String>,
    /// `/v2/` at the registry.
    pub(super) base: Url,
    insecure_hosts: InsecureHosts,
    pub(super) sends_credentials: bool,
    pub(super) auth: Mutex<Auth>,
    has_answered: AtomicBool,
    has_server_error: AtomicBool,
    pub(super) timer: StallTimer,
}

impl<'a> Session<'a> {
    pub fn new(
        shared: &'a ClientState,
        endpoint: &PullEndpoint,
        insecurity: Insecurity,
    ) -> Result<Self> {
        let reference = endpoint.reference.clone();
        let mut insecure_hosts = shared.insecure_hosts.clone();
        match insecurity {
            Insecurity::None => {}
            Insecurity::Unverified => insecure_hosts.unverified.push(reference.host.clone()),
            Insecurity::AnonymousHttp => insecure_hosts.plain_http.push(reference.host.clone()),
        }

        let host = if reference.host == DOCKER_HUB { DOCKER_HUB_ENDPOINT } else { &reference.host };
        let base_url = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/"))
                .map_err(|error| ErrorKind::Usage.because(format!("{host} is not a host: {error}")))
        };
        let plain = base_url("http")?;
        let base = if insecure_hosts.allows_http(&plain) { plain } else { base_url("https")? };
        let sends_credentials = insecurity != Insecurity::AnonymousHttp;
        Ok(Self {
            shared,
            reference,
            namespace_proxy: endpoint.namespace_proxy.clone(),
            base,
            insecure_hosts,
            sends_credentials,
            auth: Mutex::default(),
            has_answered: false.into(),
            has_server_error: false.into(),
            timer: StallTimer::new(shared.deadline),
        })
    }

    /// This is the same for the two sessions of an insecure endpoint, with and without TLS.
    pub fn endpoint(&self) -> (Reference, Option<String>) {
        (self.reference.clone(), self.namespace_proxy.clone())
    }

    pub fn is_plain_http(&self) -> bool {
        self.base.scheme() == "http"
    }

    /// Whether the server has answered as a registry does, if only to refuse.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// Whether the server's last answer was a 5xx.
    pub fn has_server_error(&self) -> bool {
        self.has_server_error.load(Relaxed)
    }

    /// The manifest that the reference names, and its digest.
    pub async fn manifest(&self) -> Result<(Digest, Bytes)> {
        let repository = self.url("")?;
        let accepted_headers = &self.shared.accepted_headers;
        let accepted = accepted_headers.lock().await.get(&repository).cloned();
        if let Some(accepted) = accepted {
            self.auth.lock().await.start_with(accepted);
        }

        let manifest = <dyn BlobStore>::with_retries(self, || self.manifest_once()).await?;
        if let Some(accepted) = self.auth.lock().await.accepted_header() {
            accepted_headers.lock().await.insert(repository, accepted);
        }
        Ok(manifest)
    }

    async fn manifest_once(&self) -> Result<(Digest, Bytes)> {
        let (claimed, json) = self.download_manifest().await?;
        let Some(expected) = self.reference.digest.clone().or(claimed) else {
            return Ok((Digest::of(&json), json));
        };
        let Err(mismatch) = expected.verify(&json) else { return Ok((expected, json)) };
        // The digest of a schema 1 manifest never matches, because it leaves out the manifest's
        // signature. The schema is then the cause to report.
        Manifest::check_version(&json)?;
        if self.reference.digest.is_some() {
            return Err(mismatch.context("manifest"));
        }

        // A tag promises no content, and a proxy that rewrites manifests may keep the old header.
        let host = host_of(&self.base);
        let real = Digest::of(&json);
        tracing::warn!("{host} calls the manifest {expected}, but it is {real}, which is recorded");
        Ok((real, json))
    }

    /// The manifest, and the digest that the registry claims for it.
    async fn download_manifest(&self) -> Result<(Option<Digest>, Bytes)> {
        let url = self.url(&format!("manifests/{}", self.reference.version()))?;
        loop {
            let response = self.get(url.clone()).await?;
            let claimed = response.headers.get("docker-content-digest");
            let claimed = claimed.and_then(|value| Digest::parse(value.to_str().ok()?).ok());
            let body = response.body.document().await.map_err(|error| error.context("manifest"))?;
            if !body.trim_ascii_start().starts_with(b"<") {
                return Ok((claimed, body));
            }
            self.prepare_retry_after_page(&response.target.url).await?;
        }
    }

    /// Gets `url`, and tries the credentials in turn if that is refused.
    ///
    /// The first request has no credentials. Most images need none, and its refusal names the token
    /// service, which saves a request for `/v2/`.
    async fn get(&self, url: Url) -> Result<RegistryResponse> {
        self.get_until_answered(url.into(), &[], Attempts::default()).await
    }

    /// Asks for something optional, once we have the manifest. Returns `None` for any of
    /// `absent_statuses`.
    pub(super) async fn probe(
        &self,
        target: Target,
        absent_statuses: &[u16],
    ) -> Result<Option<RegistryResponse>> {
        let response =
            self.get_until_answered(target, absent_statuses, Attempts::of_probe()).await?;
        if response.status.is_success() {
            return Ok(Some(response));
        }
        ErrorReply::read(response).await;
        Ok(None)
    }

    /// Returns a success, or a reply with one of `other_answers` as its status.
    async fn get_until_answered(
        &self,
        target: Target,
        other_answers: &[u16],
        mut attempts: Attempts,
    ) -> Result<RegistryResponse> {
        loop {
            let (header, revision) = self.use_login().await;
            let response = self.send(target.clone(), header).await?;
            if matches!(response.status.as_u16(), 200 | 401 | 403 | 404) {
                self.has_answered.store(true, Relaxed);
            }
            self.has_server_error.store(response.status.is_server_error(), Relaxed);

            if other_answers.contains(&response.status.as_u16()) {
                return Ok(response);
            }
            if response.status.is_success() {
                let mut auth = self.auth.lock().await;
                if auth.revision == revision {
                    auth.login.has_worked = true;
                }
                return Ok(response);
            }
            if !self.is_from_registry(&response) {
                if response.status == StatusCode::UNAUTHORIZED {
                    return self.get_anonymously(response).await;
                }
                // A storage service may quote the signature in our request's URL.
                return Err(ErrorReply::read(response).await.without_explanation().error());
            }
            self.prepare_retry(ErrorReply::read(response).await, revision, &mut attempts).await?;
        }
    }

    /// The header for the next request, and its revision.
    async fn use_login(&self) -> (Option<HeaderValue>, u32) {
        let mut auth = self.auth.lock().await;
        auth.login.uses += 1;
        (auth.login.header.clone(), auth.revision)
    }

    /// False for the reply of another host that the registry redirected us to.
    pub(super) fn is_from_registry(&self, response: &RegistryResponse) -> bool {
        response.target.url.origin() == self.base.origin()
    }

    /// Answers the challenge of a host that the registry redirected us to. Our credentials are for
    /// the registry, so they are not sent there.
    async fn get_anonymously(&self, challenging: RegistryResponse) -> Result<RegistryResponse> {
        let target = challenging.target.clone();
        let mut refusal = ErrorReply::read(challenging).await;
        if let Some(challenge) = Challenge::among(&refusal.headers)
            && let Answer::Header(token) =
                self.token_client(&target.url).answer(&challenge, None).await?
        {
            let response = self.send(target, Some(token)).await?;
            if response.status.is_success() {
                return Ok(response);
            }
            refusal = ErrorReply::read(response).await;
        }

        let from = &self.reference.host;
        let to = refusal.host.clone();
        let error = refusal.without_explanation().error();
        let error = error.context(format!("after a redirect from {from}"));
        if error.kind == ErrorKind::Temporary {
            Err(error)
        } else if *from == to {
            Err(error.help(format!("it has TLS: leave out --plain-http {to}")))
        } else {
            Err(error.help(format!("credentials follow no redirect: name the image at {to}")))
        }
    }

    pub(super) fn token_client<'b>(&'b self, registry: &'b Url) -> TokenClient<'b> {
        TokenClient {
            transport: &self.shared.transport,
            insecure_hosts: &self.insecure_hosts,
            timer: &self.timer,
            registry,
            repository: &self.reference.repository,
        }
    }

    pub(super) async fn send(
        &self,
        target: Target,
        authorization: Option<HeaderValue>,
    ) -> Result<RegistryResponse> {
        let request = RegistryRequest {
            target,
            timer: &self.timer,
            insecure_hosts: &self.insecure_hosts,
            accept: &format!("{}, */*;q=0.1", MANIFEST_TYPES.join(", ")),
            authorization,
            form: None,
        };
        self.shared.transport.send(request).await
    }

    pub(super) fn url(&self, path: &str) -> Result<Url> {
        let url = self.base.join(&format!("{}/{path}", self.reference.repository));
        match url {
            Ok(url) => Ok(self.with_namespace(url)),
            Err(error) => Err(ErrorKind::Unforeseen.because(format!("cannot form a URL: {error}"))),
        }
    }

    pub(super) fn with_namespace(&self, mut url: Url) -> Url {
        if let Some(namespace) = &self.namespace_proxy
            && url.query_pairs().all(|(name, _)| name != "ns")
        {
            url.query_pairs_mut().append_pair("ns", namespace);
        }
        url
    }
}

impl BlobStore for Session<'_> {
    fn open<'a>(
        &'a self,
        kind: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>> {
        let folder = if kind == BlobKind::Manifest { "manifests" } else { "blobs" };
        let url = self.url(&format!("{folder}/{}", content.digest));
        Box::pin(async { Ok(self.get(url?).await?.body) })
    }

    fn retries(&self) -> Option<(Deadline, String)> {
        if !self.timer.is_last_endpoint {
            return None;
        }
        let route = self.shared.transport.route(&self.base);
        Some((self.shared.deadline, format!("the download from {route}")))
    }
}
