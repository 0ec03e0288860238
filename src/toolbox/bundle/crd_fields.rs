//! Lists the names of all the fields in a CRD, including the keywords of its schemas.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions;

use crate::k8s::{UNSUPPORTED_SCHEMA_KEYWORDS, field_names};

/// An installed operator's fingerprint was computed without respelling these, and must not change.
const NEVER_RESPELLED: [&str; 2] = ["$schema", "optionalOldSelf"];

/// The names from every level of a CRD, in one list.
pub fn crd_field_names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let mut names = [
            field_names::<apiextensions::JSONSchemaProps>(),
            field_names::<apiextensions::ValidationRule>(),
            field_names::<apiextensions::CustomResourceDefinition>(),
            field_names::<apiextensions::CustomResourceDefinitionSpec>(),
            field_names::<apiextensions::CustomResourceDefinitionNames>(),
            field_names::<apiextensions::CustomResourceDefinitionVersion>(),
            field_names::<apiextensions::CustomResourceValidation>(),
            field_names::<apiextensions::CustomResourceSubresources>(),
            field_names::<apiextensions::CustomResourceSubresourceScale>(),
            field_names::<apiextensions::CustomResourceColumnDefinition>(),
            field_names::<apiextensions::CustomResourceConversion>(),
            field_names::<apiextensions::WebhookConversion>(),
            field_names::<apiextensions::WebhookClientConfig>(),
            field_names::<apiextensions::ServiceReference>(),
            // A v1beta1 CRD may name its one version outside the list.
            &["version"],
        ]
        .concat();
        names.retain(|name| {
            !UNSUPPORTED_SCHEMA_KEYWORDS.contains(name) && !NEVER_RESPELLED.contains(name)
        });
        names
    });
    &NAMES
}
