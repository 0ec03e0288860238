//! Pulls from registries.

mod failure;
mod transport;
mod trust;

use self::failure::Refusal;
use self::transport::{Exceptions, Request, Transport};
pub use self::trust::ca_certificates;
use super::PullOptions;
use super::digest::Digest;
use super::image::manifest::{Descriptor, MANIFEST_TYPES, Manifest};
use super::image::{self, Body, Role, Store};
use super::reference::Reference;
use crate::bundle::Files;
use crate::cluster::Connection;
use crate::error::{ErrorKind, Result};
use crate::retry::Deadline;

pub struct Registries {
    transport: Transport,
    exceptions: Exceptions,
}

impl Registries {
    pub fn new(options: &PullOptions, _: Connection, deadline: Deadline) -> Result<Self> {
        let exceptions = Exceptions {
            plain_http: options.plain_http.clone(),
            unverified: options.insecure_hosts.clone(),
        };
        Ok(Self {
            transport: Transport::new(trust::Trust::load(&options.ca_files)?, deadline),
            exceptions,
        })
    }

    pub async fn pull(&self, reference: &Reference) -> Result<(Digest, Files)> {
        let session = Session(self, reference);
        let json = session.get("manifests", reference.version()).await?.document().await?;
        let image = image::descend(&session, Manifest::parse(&json)?).await?;
        Ok((Digest::of(&json), image::read(&session, &image).await?))
    }

    pub async fn resolve(&self, reference: &Reference) -> Result<Digest> {
        let body = Session(self, reference).get("manifests", reference.version()).await?;
        Ok(Digest::of(&body.document().await?))
    }
}

struct Session<'a>(&'a Registries, &'a Reference);

impl Session<'_> {
    async fn get(&self, folder: &str, name: &str) -> Result<Body> {
        let Self(Registries { transport, exceptions }, Reference { host, repository, .. }) = self;
        let scheme = if exceptions.plain_http.contains(host) { "http" } else { "https" };
        let url = format!("{scheme}://{host}/v2/{repository}/{folder}/{name}");
        let url = url.parse().map_err(|_| ErrorKind::Usage.because("not a host"))?;
        let accept = &MANIFEST_TYPES.join(", ");
        let request = Request { url, accept, authorization: None, form: None };
        let response = transport.send(request, exceptions).await?;
        if !response.status().is_success() {
            return Err(Refusal::read(response).await.error());
        }
        Ok(transport.body(response))
    }
}

impl Store for Session<'_> {
    fn open<'a>(
        &'a self,
        role: Role,
        content: &'a Descriptor,
    ) -> futures_util::future::BoxFuture<'a, Result<Body>> {
        let folder = if role == Role::Manifest { "manifests" } else { "blobs" };
        Box::pin(self.get(folder, content.digest.as_str()))
    }
}
