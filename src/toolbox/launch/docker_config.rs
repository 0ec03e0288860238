//! Selects from an auth file the logins that certain images need.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::oci::credentials::scope::Scope;
use crate::oci::credentials::without_helpers;
use crate::oci::reference::Reference;

/// The content of a `.dockerconfigjson`. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Deserialize, Serialize)]
pub struct DockerConfig {
    /// Each login is copied as it is, with any fields that we do not know.
    auths: BTreeMap<String, Value>,
}

impl DockerConfig {
    /// Reads the inline logins of a `.dockerconfigjson` or an older `.dockercfg`.
    pub fn parse(json: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(&without_helpers(json)?)?)
    }

    /// The logins that a pull of any of `images` would try.
    pub fn matching(&self, images: &[Reference]) -> Self {
        let mut auths = self.auths.clone();
        auths.retain(|key, _| {
            let scope = Scope::parse(key);
            images.iter().any(|image| scope.covers(image))
        });
        Self { auths }
    }

    pub fn is_empty(&self) -> bool {
        self.auths.is_empty()
    }
}
