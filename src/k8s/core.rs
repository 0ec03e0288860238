//! The kinds of which we read only a field or two.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::kind::{Kind, resource};
use super::object::{Metadata, ObjectRef};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Event {
    involved_object: ObjectRef,
    pub reason: String,
    pub message: String,
    pub last_timestamp: String,
}

resource!(Event, Kind::EVENT);

impl Event {
    /// The newest of `all` that is about the object with this UID and `is` what is sought.
    pub fn latest<'a>(all: &'a [Self], uid: &str, is: impl Fn(&Self) -> bool) -> Option<&'a Self> {
        let about = all.iter().filter(|event| event.involved_object.uid == uid);
        about.filter(|event| is(event)).max_by_key(|event| &event.last_timestamp)
    }
}

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Deserialize)]
pub struct Secret {
    pub r#type: String,
    /// In base64.
    pub data: BTreeMap<String, String>,
}

resource!(Secret, Kind::SECRET);

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ServiceAccount {
    pub image_pull_secrets: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct RoleBinding {
    pub metadata: Metadata,
    pub subjects: Vec<ObjectRef>,
}

resource!(RoleBinding, Kind::ROLE_BINDING);
