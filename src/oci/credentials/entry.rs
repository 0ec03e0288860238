//! One entry of an auth file: the images that it is for, and where its credential comes from.

use std::time::Duration;

use tokio::time::timeout;

use super::credential::Credential;
use super::helper;
use super::scope::Scope;
use crate::error::Error;
use crate::oci::reference::Reference;
use crate::text::printable;

#[derive(Clone)]
#[cfg_attr(test, derive(PartialEq))]
pub enum Provider {
    /// The credential is in the file itself.
    Inline(Credential),
    /// The name of a credential helper in an auth file.
    Helper(String),
    /// The same in registries.conf. podman asks these for Docker Hub by its plain name.
    ConfHelper(String),
    /// Why the entry cannot be used. It is kept so that a denial can say why it was not tried.
    Unusable(&'static str),
    /// A Secret that could not be read, which matters only if all else fails.
    Unreadable(Error),
}

#[derive(Clone)]
pub struct AuthEntry {
    pub(super) scope: Scope,
    /// Where the entry was found. Messages say nothing else about it.
    pub origin: String,
    pub(super) provider: Provider,
}

impl AuthEntry {
    pub fn is_for(&self, image: &Reference) -> bool {
        self.scope.covers(image)
    }

    /// This runs a helper, so call it only when a registry asks and the earlier entries have
    /// failed.
    pub async fn credential(&self, host: &str, time_limit: Duration) -> Result<Credential, String> {
        let answer = match &self.provider {
            Provider::Inline(credential) => return Ok(credential.clone()),
            Provider::Unusable(why) => return Err((*why).to_owned()),
            Provider::Unreadable(error) => return Err(error.message.clone()),
            Provider::Helper(name) => helper::ask(name, helper::dockers_key(host)),
            Provider::ConfHelper(name) => helper::ask(name, host),
        };
        let in_time = timeout(time_limit, answer).await;
        in_time.unwrap_or_else(|_| Err(format!("it gave no answer in {time_limit:.0?}")))
    }

    pub fn read_error(&self) -> Option<&Error> {
        if let Provider::Unreadable(error) = &self.provider { Some(error) } else { None }
    }

    pub fn unreadable(origin: String, error: Error) -> Self {
        Self { scope: Scope::Everywhere, origin, provider: Provider::Unreadable(error) }
    }

    pub(super) fn of_conf_helper(name: &str) -> Self {
        let origin = format!("docker-credential-{} of --registries-conf", printable(name));
        Self { scope: Scope::Everywhere, origin, provider: Provider::ConfHelper(name.into()) }
    }

    pub fn unusable(origin: String, why: &'static str) -> Self {
        Self { scope: Scope::Everywhere, origin, provider: Provider::Unusable(why) }
    }
}
