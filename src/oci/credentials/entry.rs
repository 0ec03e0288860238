//! One entry of an auth file: the images that it is for, and where its credential comes from.

use std::time::Duration;

use tokio::time::timeout;

use super::credential::Credential;
use super::helper;
use super::scope::Scope;
use crate::error::Error;
use crate::oci::reference::Reference;

#[derive(Clone)]
#[cfg_attr(test, derive(PartialEq))]
pub enum Provider {
    /// The credential is in the file itself.
    Inline(Credential),
    /// The name of a credential helper.
    Helper(String),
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

    /// This runs a helper, so call it only when a registry asks and the earlier entries have failed.
    pub async fn credential(&self, host: &str, time_limit: Duration) -> Result<Credential, String> {
        match &self.provider {
            Provider::Inline(credential) => Ok(credential.clone()),
            Provider::Helper(name) => timeout(time_limit, helper::ask(name, host))
                .await
                .unwrap_or_else(|_| Err(format!("it gave no answer in {time_limit:.0?}"))),
            Provider::Unusable(why) => Err((*why).to_owned()),
            Provider::Unreadable(error) => Err(error.message.clone()),
        }
    }

    pub fn read_error(&self) -> Option<&Error> {
        if let Provider::Unreadable(error) = &self.provider { Some(error) } else { None }
    }

    pub fn unreadable(origin: String, error: Error) -> Self {
        Self { scope: Scope::Everywhere, origin, provider: Provider::Unreadable(error) }
    }

    pub fn unusable(origin: String, why: &'static str) -> Self {
        Self { scope: Scope::Everywhere, origin, provider: Provider::Unusable(why) }
    }
}
