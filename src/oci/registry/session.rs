//! The requests of one pull from one repository, with the answers to the registry's challenges.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderValue, StatusCode};
use tokio::sync::Mutex;
use url::Url;

use super::auth::Auth;
use super::host::{InsecureHosts, host_of};
use super::reply::ErrorReply;
use super::token::{Answer, Challenge, TokenClient};
use super::transport::{RegistryRequest, RegistryResponse, RegistryTransport};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::blob::BlobStream;
use crate::oci::credentials::Keyring;
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore};
use crate::oci::manifest::{Descriptor, MANIFEST_TYPES, Manifest};
use crate::oci::reference::{DOCKER_HUB, DOCKER_HUB_ENDPOINT, Reference};
use crate::retry::Deadline;

/// A token that is refused this often for one request has not merely expired.
const MAX_RENEWALS: u32 = 3;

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
    pub accepted_headers: Mutex<BTreeMap<Url, HeaderValue>>,
}

pub struct Session<'a> {
    shared: &'a ClientState,
    pub reference: Reference,
    /// `/v2/` at the registry.
    base: Url,
    insecure_hosts: InsecureHosts,
    sends_credentials: bool,
    auth: Mutex<Auth>,
    has_answered: AtomicBool,
    /// Set when no other endpoint is left, so that waiting for this one costs nothing.
    pub retries_requests: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        shared: &'a ClientState,
        reference: Reference,
        insecurity: Insecurity,
    ) -> Result<Self> {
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
            base,
            insecure_hosts,
            sends_credentials,
            auth: Mutex::default(),
            has_answered: false.into(),
            retries_requests: false,
        })
    }

    pub fn is_plain_http(&self) -> bool {
        self.base.scheme() == "http"
    }

    /// Whether the server has answered as a registry does, if only to refuse.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// The manifest that the reference names, and its digest.
    pub async fn manifest(&self) -> Result<(Digest, Bytes)> {
        let repository = self.url("")?;
        let accepted_headers = &self.shared.accepted_headers;
        let accepted = accepted_headers.lock().await.get(&repository).cloned();
        if let Some(accepted) = accepted {
            self.auth.lock().await.header.get_or_insert(accepted);
        }

        let manifest = <dyn BlobStore>::with_retries(self, || self.manifest_once()).await?;
        if let Some(header) = &self.auth.lock().await.header {
            accepted_headers.lock().await.insert(repository, header.clone());
        }
        Ok(manifest)
    }

    async fn manifest_once(&self) -> Result<(Digest, Bytes)> {
        let url = self.url(&format!("manifests/{}", self.reference.version()))?;
        let response = self.get(url).await?;
        let claimed = response.headers.get("docker-content-digest");
        let claimed = claimed.and_then(|value| Digest::parse(value.to_str().ok()?).ok());
        let json = response.body.document().await.map_err(|error| error.context("manifest"))?;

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

    /// Asks for something optional, once we have the manifest. A refusal is returned like any other
    /// reply, and does not make us give up the credential, which the layers still need.
    pub(super) async fn probe(&self, url: Url) -> Result<RegistryResponse> {
        let (header, revision) = self.header_and_revision().await;
        let response = self.send(url.clone(), header).await?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        if !self.is_from_registry(&response) {
            return self.get_anonymously(response).await;
        }

        // The token may have expired.
        let mut auth = self.auth.lock().await;
        if auth.revision == revision && !auth.renew(&self.token_client(&self.base)).await? {
            return Ok(response);
        }
        let header = auth.header.clone();
        drop(auth);
        self.send(url, header).await
    }

    async fn header_and_revision(&self) -> (Option<HeaderValue>, u32) {
        let auth = self.auth.lock().await;
        (auth.header.clone(), auth.revision)
    }

    /// False for the reply of another host that the registry redirected us to.
    fn is_from_registry(&self, response: &RegistryResponse) -> bool {
        response.url.origin() == self.base.origin()
    }

    /// Gets `url`, and tries the credentials in turn if that is refused.
    ///
    /// The first request has no credentials. Most images need none, and its refusal names the token
    /// service, which saves a request for `/v2/`.
    async fn get(&self, url: Url) -> Result<RegistryResponse> {
        let mut renewals = 0;
        loop {
            let (header, revision) = self.header_and_revision().await;
            let response = self.send(url.clone(), header).await?;
            if matches!(response.status.as_u16(), 200 | 401 | 403 | 404) {
                self.has_answered.store(true, Relaxed);
            }

            if response.status.is_success() {
                let mut auth = self.auth.lock().await;
                if auth.revision == revision {
                    auth.has_worked = true;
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
            self.prepare_retry(ErrorReply::read(response).await, revision, &mut renewals).await?;
        }
    }

    /// Handles the refusal of a request that was sent with this `revision` of the header. Fails
    /// unless there is another header to try.
    async fn prepare_retry(
        &self,
        refusal: ErrorReply,
        revision: u32,
        renewals: &mut u32,
    ) -> Result<()> {
        let mut auth = self.auth.lock().await;
        let is_about_access = match refusal.status.as_u16() {
            401 | 403 => true,
            // Some registries answer 404 for what a user may not see.
            404 => !auth.has_worked,
            _ => false,
        };

        if auth.revision != revision {
            // A concurrent request has changed the header. We no longer know which secrets the
            // explanation might echo.
            return if is_about_access {
                Ok(())
            } else {
                Err(refusal.without_explanation().error())
            };
        }
        let refusal = refusal.without_secrets(&auth.secrets());
        if !is_about_access {
            return Err(refusal.error());
        }
        if self.authenticate(&mut auth, &refusal, renewals).await? {
            return Ok(());
        }
        Err(self.denial(&auth, &refusal))
    }

    /// The error after all the credentials have been tried.
    fn denial(&self, auth: &Auth, refusal: &ErrorReply) -> Error {
        let mut denial = auth.denial(refusal);
        if refusal.status == StatusCode::NOT_FOUND {
            return denial;
        }
        if let Some(sources) = self.shared.keyring.sources_without_match(&self.reference) {
            denial.message += &format!("\n  no entry in {sources} matches this image");
        }
        if !self.sends_credentials {
            let host = &self.reference.host;
            denial = denial.help(format!("pass --plain-http {host} to send credentials"));
        }
        denial
    }

    /// Answers the challenge of a host that the registry redirected us to. Our credentials are for
    /// the registry, so they are not sent there.
    async fn get_anonymously(&self, challenging: RegistryResponse) -> Result<RegistryResponse> {
        let url = challenging.url.clone();
        let mut refusal = ErrorReply::read(challenging).await;
        if let Some(challenge) = Challenge::among(&refusal.headers)
            && let Answer::Header(token) = self.token_client(&url).answer(&challenge, None).await?
        {
            let response = self.send(url, Some(token)).await?;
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

    fn token_client<'b>(&'b self, registry: &'b Url) -> TokenClient<'b> {
        TokenClient {
            transport: &self.shared.transport,
            insecure_hosts: &self.insecure_hosts,
            registry,
            repository: &self.reference.repository,
        }
    }

    /// Renews the token, or moves on to the next credential. Returns false if nothing is left to try.
    async fn authenticate(
        &self,
        auth: &mut Auth,
        refusal: &ErrorReply,
        renewals: &mut u32,
    ) -> Result<bool> {
        let tokens = self.token_client(&self.base);
        let lacks_scope = match Challenge::among(&refusal.headers) {
            Some(challenge) => challenge.merge_into(&mut auth.challenge),
            None => false,
        };
        let may_have_expired = auth.has_worked && refusal.status == StatusCode::UNAUTHORIZED;
        if (may_have_expired || lacks_scope) && *renewals < MAX_RENEWALS {
            *renewals += 1;
            if auth.renew(&tokens).await? {
                return Ok(true);
            }
        }

        let mut entries = Vec::new();
        if self.sends_credentials {
            entries = self.shared.keyring.entries_for(&self.reference).await?;
        }
        // A 403 or a 404 may come without a challenge. Then we ask `/v2/` how to log in.
        if auth.challenge.is_none() && !entries.is_empty() {
            let response = self.send(self.base.clone(), None).await?;
            if self.is_from_registry(&response) {
                auth.challenge = Challenge::among(&response.headers);
            }
        }
        auth.try_next_login(refusal, &entries, &self.reference.host, &tokens).await
    }

    async fn send(&self, url: Url, authorization: Option<HeaderValue>) -> Result<RegistryResponse> {
        let request = RegistryRequest {
            url,
            insecure_hosts: &self.insecure_hosts,
            accept: &format!("{}, */*;q=0.1", MANIFEST_TYPES.join(", ")),
            authorization,
            form: None,
        };
        self.shared.transport.send(request).await
    }

    pub(super) fn url(&self, path: &str) -> Result<Url> {
        let url = self.base.join(&format!("{}/{path}", self.reference.repository));
        url.map_err(|error| ErrorKind::Unforeseen.because(format!("cannot form a URL: {error}")))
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
        if !self.retries_requests {
            return None;
        }
        let route = self.shared.transport.route(&self.base);
        Some((self.shared.deadline, format!("the download from {route}")))
    }
}
