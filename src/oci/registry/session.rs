//! One pull from one repository.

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
use crate::error::{ErrorKind, Result};
use crate::oci::blob::BlobStream;
use crate::oci::credentials::Keyring;
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore};
use crate::oci::manifest::{Descriptor, MANIFEST_TYPES, Manifest};
use crate::oci::reference::{DOCKER_HUB, DOCKER_HUB_ENDPOINT, Reference};
use crate::retry::Deadline;

/// A token that is refused this often for one request has not merely expired.
const MAX_RENEWALS: u32 = 3;

/// How far an endpoint lowers the bar by itself, beside what the flags do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Insecurity {
    None,
    Unverified,
    /// Without credentials, since only `--plain-http` lets those travel in the clear.
    AnonymousHttp,
}

/// What all the pulls of one client share.
pub struct ClientState {
    pub transport: RegistryTransport,
    pub insecure_hosts: InsecureHosts,
    pub keyring: Keyring,
    pub deadline: Deadline,
    /// The header that each repository last accepted, for the next pull to start with.
    pub accepted: Mutex<BTreeMap<Url, HeaderValue>>,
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
        let base = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/"))
                .map_err(|error| ErrorKind::Usage.because(format!("{host} is not a host: {error}")))
        };
        let plain = base("http")?;
        let base = if insecure_hosts.allows_http(&plain) { plain } else { base("https")? };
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

    pub fn is_plain(&self) -> bool {
        self.base.scheme() == "http"
    }

    /// Whether the server has answered as a registry does, if only to refuse.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// The manifest that the reference names, and its digest.
    pub async fn manifest(&self) -> Result<(Digest, Bytes)> {
        let (accepted, repository) = (&self.shared.accepted, self.url("")?);
        let header = accepted.lock().await.get(&repository).cloned();
        let mut auth = self.auth.lock().await;
        auth.header = auth.header.take().or(header);
        drop(auth);
        let manifest = <dyn BlobStore>::with_retries(self, || self.manifest_once()).await?;
        if let Some(header) = &self.auth.lock().await.header {
            accepted.lock().await.insert(repository, header.clone());
        }
        Ok(manifest)
    }

    async fn manifest_once(&self) -> Result<(Digest, Bytes)> {
        let url = self.url(&format!("manifests/{}", self.reference.version()))?;
        let response = self.get(url).await?;
        let claimed = response.headers.get("docker-content-digest");
        let claimed = claimed.and_then(|value| Digest::parse(value.to_str().ok()?).ok());
        let json = response.body.document().await.map_err(|error| error.context("manifest"))?;
        let Some(digest) = self.reference.digest.clone().or(claimed) else {
            return Ok((Digest::of(&json), json));
        };
        let Err(mismatch) = digest.verify(&json) else { return Ok((digest, json)) };
        // The digest of a schema 1 manifest leaves out its signature, and its age is the cause.
        Manifest::check_version(&json)?;
        if self.reference.digest.is_some() {
            return Err(mismatch.context("manifest"));
        }
        // A tag promises no content, and a proxy that rewrites manifests may keep the old header.
        let (host, real) = (host_of(&self.base), Digest::of(&json));
        tracing::warn!("{host} calls the manifest {digest}, but it is {real}, which is recorded");
        Ok((real, json))
    }

    /// Asks for something that may not be there, beside a manifest that we have been given. It
    /// gives any reply: a refusal says nothing of the credential, which the layers still need.
    pub(super) async fn probe(&self, url: Url) -> Result<RegistryResponse> {
        let (header, revision) = self.credential().await;
        let response = self.send(url.clone(), header).await?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        } else if response.url.origin() != self.base.origin() {
            return self.get_anonymously(response).await;
        }
        // The token may have expired.
        let mut auth = self.auth.lock().await;
        if auth.revision == revision && !auth.renew(&self.tokens(&self.base)).await? {
            return Ok(response);
        }
        let header = auth.header.clone();
        drop(auth);
        self.send(url, header).await
    }

    async fn credential(&self) -> (Option<HeaderValue>, u32) {
        let auth = self.auth.lock().await;
        (auth.header.clone(), auth.revision)
    }

    /// The first request goes without credentials: most images need none, and its refusal names the
    /// token service, which saves asking `/v2/`.
    async fn get(&self, url: Url) -> Result<RegistryResponse> {
        let mut renewals = 0;
        loop {
            let (header, revision) = self.credential().await;
            let response = self.send(url.clone(), header).await?;
            if matches!(response.status.as_u16(), 200 | 401 | 403 | 404) {
                self.has_answered.store(true, Relaxed);
            }
            if response.status.is_success() {
                let mut auth = self.auth.lock().await;
                auth.has_worked |= auth.revision == revision;
                return Ok(response);
            }
            let is_own = response.url.origin() == self.base.origin();
            if !is_own && response.status == StatusCode::UNAUTHORIZED {
                return self.get_anonymously(response).await;
            }
            let refusal = ErrorReply::read(response).await;
            let mut auth = self.auth.lock().await;
            let is_about_access = is_own
                && match refusal.status.as_u16() {
                    401 | 403 => true,
                    // Some registries say that what a user may not see does not exist.
                    404 => !auth.has_worked,
                    _ => false,
                };
            let refusal = match auth.revision == revision {
                // Storage may quote the signature in our request.
                _ if !is_own => refusal.unexplained(),
                true => refusal.without(&auth.secrets()),
                // Another request has changed the header meanwhile.
                false if is_about_access => continue,
                false => refusal.unexplained(),
            };
            if !is_about_access {
                return Err(refusal.error());
            }
            if !self.authenticate(&mut auth, &refusal, &mut renewals).await? {
                let mut denial = auth.denial(&refusal);
                if refusal.status != StatusCode::NOT_FOUND
                    && let Some(places) = self.shared.keyring.searched_in_vain(&self.reference)
                {
                    denial.message += &format!("\n  no entry in {places} matches this image");
                }
                if refusal.status != StatusCode::NOT_FOUND && !self.sends_credentials {
                    let host = &self.reference.host;
                    denial = denial.help(format!("pass --plain-http {host} to send credentials"));
                }
                return Err(denial);
            }
        }
    }

    /// Answers the challenge of a host that the registry redirected to. Credentials are not for it.
    async fn get_anonymously(&self, challenging: RegistryResponse) -> Result<RegistryResponse> {
        let url = challenging.url.clone();
        let mut refusal = ErrorReply::read(challenging).await;
        if let Some(challenge) = Challenge::among(&refusal.headers)
            && let Answer::Header(token) = self.tokens(&url).answer(&challenge, None).await?
        {
            let response = self.send(url, Some(token)).await?;
            if response.status.is_success() {
                return Ok(response);
            }
            refusal = ErrorReply::read(response).await;
        }
        let (from, to) = (&self.reference.host, refusal.host.clone());
        let error = refusal.unexplained().error().context(format!("after a redirect from {from}"));
        Err(match error.kind {
            ErrorKind::Temporary => error,
            _ if *from == to => error.help(format!("it has TLS: leave out --plain-http {to}")),
            _ => error.help(format!("credentials follow no redirect: name the image at {to}")),
        })
    }

    fn tokens<'b>(&'b self, registry: &'b Url) -> TokenClient<'b> {
        let (insecure_hosts, repository) = (&self.insecure_hosts, &self.reference.repository);
        TokenClient { transport: &self.shared.transport, insecure_hosts, registry, repository }
    }

    /// Changes what requests carry, and tells whether anything was left to try.
    async fn authenticate(
        &self,
        auth: &mut Auth,
        refusal: &ErrorReply,
        renewals: &mut u32,
    ) -> Result<bool> {
        let tokens = self.tokens(&self.base);
        let challenge = Challenge::among(&refusal.headers);
        let lacks_a_scope = challenge.is_some_and(|it| it.merge_into(&mut auth.challenge));
        let may_have_expired = auth.has_worked && refusal.status == StatusCode::UNAUTHORIZED;
        if (may_have_expired || lacks_a_scope) && *renewals < MAX_RENEWALS {
            *renewals += 1;
            if auth.renew(&tokens).await? {
                return Ok(true);
            }
        }
        let entries = match self.sends_credentials {
            true => self.shared.keyring.entries_for(&self.reference).await?,
            false => Vec::new(),
        };
        if auth.challenge.is_none() && !entries.is_empty() {
            let reply = self.send(self.base.clone(), None).await?;
            let is_own = reply.url.origin() == self.base.origin();
            auth.challenge = Challenge::among(&reply.headers).filter(|_| is_own);
        }
        auth.advance(refusal, &entries, &self.reference.host, &tokens).await
    }

    async fn send(&self, url: Url, authorization: Option<HeaderValue>) -> Result<RegistryResponse> {
        let accept = &format!("{}, */*;q=0.1", MANIFEST_TYPES.join(", "));
        let (insecure_hosts, form) = (&self.insecure_hosts, None);
        self.shared
            .transport
            .send(RegistryRequest { url, insecure_hosts, accept, authorization, form })
            .await
    }

    pub(super) fn url(&self, path: &str) -> Result<Url> {
        let url = self.base.join(&format!("{}/{path}", self.reference.repository));
        url.map_err(|error| ErrorKind::Unforeseen.because(format!("cannot form a URL: {error}")))
    }
}

impl BlobStore for Session<'_> {
    fn open<'a>(
        &'a self,
        role: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>> {
        let folder = if role == BlobKind::Manifest { "manifests" } else { "blobs" };
        let url = self.url(&format!("{folder}/{}", content.digest));
        Box::pin(async { Ok(self.get(url?).await?.body) })
    }

    fn retries(&self) -> Option<(Deadline, String)> {
        let ClientState { transport, deadline, .. } = self.shared;
        let what = || format!("the download from {}", transport.route(&self.base));
        self.retries_requests.then(|| (*deadline, what()))
    }
}
