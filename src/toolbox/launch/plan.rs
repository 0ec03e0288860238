//! The InstallPlan, as the owner of everything that a launch creates.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use crate::k8s::ExtraMetadata;
use crate::names;
use crate::olm::labels::MANAGED;
use crate::store::Owner;
use crate::toolbox::manifest::{MANAGED_BY, PROGRAM_NAME};

#[derive(Clone, Debug)]
pub struct Plan {
    pub owner: Owner,
    /// This is unknown in a dry run that has neither `-n` nor a cluster.
    pub namespace: Option<String>,
    /// What the user wants on each object that the launch creates.
    pub extra_metadata: ExtraMetadata,
}

impl Plan {
    /// The metadata of an object that the plan owns.
    pub fn child_metadata(&self, name: &str) -> ObjectMeta {
        let mut metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: self.namespace.clone(),
            labels: Some(
                [(MANAGED_BY.into(), PROGRAM_NAME.into()), (MANAGED.into(), "true".into())].into(),
            ),
            owner_references: Some(vec![self.owner.reference()]),
            ..ObjectMeta::default()
        };
        self.extra_metadata.add_to(&mut metadata);
        metadata
    }

    /// A name that contains `word`. The same plan, word and `identity` always give the same name.
    pub fn child_name(&self, word: &str, identity: &str) -> String {
        let plan = &self.owner.name;
        names::generated(&format!("{plan}-{word}"), &format!("{plan}\n{word}\n{identity}"))
    }

    /// A Secret with one key, which the plan owns.
    pub fn secret(&self, name: &str, type_: &str, key: &str, value: Vec<u8>) -> Secret {
        Secret {
            metadata: self.child_metadata(name),
            type_: Some(type_.into()),
            data: Some([(key.into(), ByteString(value))].into()),
            ..Secret::default()
        }
    }
}
