//! One pull from one repository.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderValue, StatusCode};
use reqwest::{Response, Url};
use tokio::sync::Mutex;

use super::access::Access;
use super::failure::Refusal;
use super::token::{Asker, Challenge};
use super::transport::{Exceptions, Request};
use super::{Registries, Want};
use crate::bundle::Files;
use crate::error::{ErrorKind, Result};
use crate::retry::Deadline;
use crate::source::digest::Digest;
use crate::source::image::manifest::{Descriptor, MANIFEST_TYPES, Manifest};
use crate::source::image::{self, Body, Role, Store};
use crate::source::logins::Login;
use crate::source::reference::{DOCKER_HUB, DOCKER_HUB_ENDPOINT, Reference};

/// A token that is refused this often for one request has not merely expired.
const MAX_RENEWALS: u32 = 3;

/// How far an endpoint lowers the bar by itself, beside what the flags do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leniency {
    None,
    Unverified,
    /// Without logins, since only `--plain-http` lets those travel in the clear.
    AnonymousHttp,
}

pub struct Session<'a> {
    registries: &'a Registries,
    reference: Reference,
    /// `/v2/` at the registry.
    base: Url,
    exceptions: Exceptions,
    has_logins: bool,
    access: Mutex<Access>,
    /// Set when no other endpoint is left, so that waiting for this one costs nothing.
    pub is_last_hope: AtomicBool,
}

impl<'a> Session<'a> {
    pub fn new(
        registries: &'a Registries,
        reference: Reference,
        leniency: Leniency,
    ) -> Result<Self> {
        let mut exceptions = registries.exceptions.clone();
        match leniency {
            Leniency::None => {}
            Leniency::Unverified => exceptions.unverified.push(reference.host.clone()),
            Leniency::AnonymousHttp => exceptions.plain_http.push(reference.host.clone()),
        }
        let host = if reference.host == DOCKER_HUB { DOCKER_HUB_ENDPOINT } else { &reference.host };
        let base = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/"))
                .map_err(|error| ErrorKind::Usage.because(format!("{host} is not a host: {error}")))
        };
        let plain = base("http")?;
        let base = if exceptions.allows_http(&plain) { plain } else { base("https")? };
        Ok(Self {
            registries,
            reference,
            base,
            exceptions,
            has_logins: leniency != Leniency::AnonymousHttp,
            access: Mutex::default(),
            is_last_hope: false.into(),
        })
    }

    pub fn is_plain(&self) -> bool {
        self.base.scheme() == "http"
    }

    pub async fn pull(&self, want: Want) -> Result<(Digest, Files)> {
        let accepted = &self.registries.accepted;
        let repository = self.url("")?;
        let mut access = self.access.lock().await;
        if access.header.is_none() {
            access.header = accepted.lock().await.get(&repository).cloned();
        }
        drop(access);

        let (digest, json) = image::persist(self, || self.manifest()).await?;
        if let Some(header) = &self.access.lock().await.header {
            accepted.lock().await.insert(repository, header.clone());
        }
        if want == Want::Digest {
            return Ok((digest, Files::default()));
        }
        let image = image::descend(self, Manifest::parse(&json)?).await?;
        Ok((digest, image::read(self, &image).await?))
    }

    async fn manifest(&self) -> Result<(Digest, Bytes)> {
        let response =
            self.get(self.url(&format!("manifests/{}", self.reference.version()))?).await?;
        let claimed = response.headers().get("docker-content-digest");
        let claimed = claimed.and_then(|value| Digest::parse(value.to_str().ok()?).ok());
        let body = self.registries.transport.body(response);
        let json = body.document().await.map_err(|error| error.context("manifest"))?;
        let Some(digest) = self.reference.digest.clone().or(claimed) else {
            return Ok((Digest::of(&json), json));
        };
        if let Err(mismatch) = digest.verify(&json) {
            // The digest of a schema 1 manifest leaves out its signature, and its age is the cause.
            Manifest::check_version(&json)?;
            return Err(mismatch.context("manifest"));
        }
        Ok((digest, json))
    }

    async fn content(&self, role: Role, digest: &Digest) -> Result<Body> {
        let folder = if role == Role::Manifest { "manifests" } else { "blobs" };
        let url = self.url(&format!("{folder}/{digest}"))?;
        Ok(self.registries.transport.body(self.get(url).await?))
    }

    /// The first request goes without a login: most images need none, and its refusal names the
    /// token service, which saves asking `/v2/`.
    async fn get(&self, url: Url) -> Result<Response> {
        let mut renewals = 0;
        loop {
            let (header, revision) = {
                let access = self.access.lock().await;
                (access.header.clone(), access.revision)
            };
            let response = self.send(url.clone(), header).await?;
            if response.status().is_success() {
                let mut access = self.access.lock().await;
                access.has_worked |= access.revision == revision;
                return Ok(response);
            }
            // Another host's challenge is not the registry's, and gets no answer.
            let is_own = response.url().origin() == self.base.origin();
            let refusal = Refusal::read(response).await;
            let mut access = self.access.lock().await;
            let is_about_access = is_own
                && match refusal.status.as_u16() {
                    401 | 403 => true,
                    // Some registries say that what a login may not see does not exist.
                    404 => !access.has_worked,
                    _ => false,
                };
            let refusal = match access.revision == revision {
                true => refusal.without(&access.secrets()),
                // Another request has changed the header meanwhile.
                false if is_about_access => continue,
                false => refusal.unexplained(),
            };
            if !is_about_access {
                return Err(refusal.error());
            }
            if !self.log_in(&mut access, &refusal, &mut renewals).await? {
                let mut denial = access.denial(&refusal);
                if refusal.status != StatusCode::NOT_FOUND
                    && let Some(places) = self.registries.keyring.searched_in_vain(&self.reference)
                {
                    denial.message += &format!("\n  no login in {places} matches this image");
                }
                return Err(denial);
            }
        }
    }

    /// Changes what requests carry, and tells whether anything was left to try.
    async fn log_in(
        &self,
        access: &mut Access,
        refusal: &Refusal,
        renewals: &mut u32,
    ) -> Result<bool> {
        let Registries { transport, keyring, .. } = self.registries;
        let asker = Asker {
            transport,
            exceptions: &self.exceptions,
            repository: &self.reference.repository,
        };
        access.challenge = Challenge::among(&refusal.headers).or(access.challenge.take());
        if access.has_worked
            && refusal.status == StatusCode::UNAUTHORIZED
            && *renewals < MAX_RENEWALS
        {
            *renewals += 1;
            if access.renew(&asker).await? {
                return Ok(true);
            }
        }
        let logins: Vec<Login> =
            if self.has_logins { keyring.logins_for(&self.reference).await? } else { Vec::new() };
        if access.challenge.is_none() && !logins.is_empty() {
            let reply = self.send(self.base.clone(), None).await?;
            let is_own = reply.url().origin() == self.base.origin();
            access.challenge = Challenge::among(reply.headers()).filter(|_| is_own);
        }
        access.advance(refusal, &logins, &self.reference.host, &asker).await
    }

    async fn send(&self, url: Url, authorization: Option<HeaderValue>) -> Result<Response> {
        let accept = &format!("{}, */*;q=0.1", MANIFEST_TYPES.join(", "));
        let request = Request { url, accept, authorization, form: None };
        self.registries.transport.send(request, &self.exceptions).await
    }

    fn url(&self, path: &str) -> Result<Url> {
        let url = self.base.join(&format!("{}/{path}", self.reference.repository));
        url.map_err(|error| ErrorKind::Unforeseen.because(format!("cannot form a URL: {error}")))
    }
}

impl Store for Session<'_> {
    fn open<'a>(&'a self, role: Role, content: &'a Descriptor) -> BoxFuture<'a, Result<Body>> {
        self.content(role, &content.digest).boxed()
    }

    fn retries(&self) -> Option<(Deadline, String)> {
        let Registries { transport, deadline, .. } = self.registries;
        let what = || format!("the download from {}", transport.route(&self.base));
        self.is_last_hope.load(Relaxed).then(|| (*deadline, what()))
    }
}
