//! What makes a serde struct one of OLM's resources, which `kube::Api` can read and write.
//!
//! kube's `CustomResource` derive is not used, because it requires a `spec` and makes the `status`
//! optional. OLM's Go code reads a missing part as an empty one, and so do these structs.

use std::marker::PhantomData;

use kube::core::TypeMeta;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Implements k8s-openapi's traits, and through them `kube::Resource`, for a namespaced kind of
/// the group `operators.coreos.com`. The struct must have a field `metadata`.
macro_rules! olm_resource {
    ($type:ty, version = $version:literal, kind = $kind:literal, plural = $plural:literal) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = concat!("operators.coreos.com/", $version);
            const GROUP: &'static str = "operators.coreos.com";
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube::core::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}
pub(crate) use olm_resource;

/// A flattened field that writes the `apiVersion` and `kind` of `K`, and holds no data.
#[derive(Clone, Debug, Default)]
pub struct TypeMetaOf<K>(PhantomData<K>);

impl<K: kube::Resource<DynamicType = ()>> Serialize for TypeMetaOf<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        TypeMeta::resource::<K>().serialize(serializer)
    }
}

/// For a field without `omitempty` in OLM's Go types, where an empty value is written as `null`.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::<T>::deserialize(deserializer)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::olm::{Csv, InstallPlan};

    #[test]
    fn the_nulls_that_go_writes_are_read_as_empty() {
        let status = json!({"catalogSources": null, "plan": null, "conditions": null});
        let plan = json!({"spec": {"clusterServiceVersionNames": null}, "status": status});
        let plan: InstallPlan = serde_json::from_value(plan).unwrap();
        assert!(plan.spec.csv_names.is_empty() && plan.status.steps.is_empty());

        let strategy = json!({"deployments": null, "permissions": [{"rules": null}]});
        let webhook = json!({"admissionReviewVersions": null, "sideEffects": null});
        let spec = json!({"install": {"spec": strategy}, "webhookdefinitions": [webhook]});
        let csv = json!({"metadata": {"creationTimestamp": null}, "spec": spec, "status": null});
        let csv: Csv = serde_json::from_value(csv).unwrap();
        assert!(csv.strategy().deployments.is_empty());
    }

    #[test]
    fn a_new_object_is_written_with_its_kind_and_without_a_status() {
        let json = serde_json::to_value(InstallPlan::default()).unwrap();
        assert_eq!(json["apiVersion"], "operators.coreos.com/v1alpha1");
        assert_eq!(json["kind"], "InstallPlan");
        assert!(json.get("status").is_none());
    }
}
