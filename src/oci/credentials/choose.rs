//! Takes out of an auth file only the logins that some images need.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::without_helpers;
use super::scope::Scope;
use crate::error::Result;
use crate::oci::reference::Reference;

/// The content of a `.dockerconfigjson`. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Deserialize, Serialize)]
pub struct DockerConfig {
    auths: BTreeMap<String, Value>,
}

impl DockerConfig {
    /// The logins that are written in an auth file of either age.
    pub fn parse(json: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(&without_helpers(json)?)?)
    }

    /// Those that a pull of any of `images` would try.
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
