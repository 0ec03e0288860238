//! Describes the Go type of an `operators.coreos.com/v1alpha1` ClusterServiceVersion.

use std::sync::LazyLock;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::api::apps::v1::DeploymentSpec;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use crate::k8s::{Schema, Struct, StructKind, field_names};

pub static CSV_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    strict()
        .with(&["apiVersion", "kind"], Schema::String)
        .with(&["metadata"], Schema::of::<ObjectMeta>())
        .with(&["spec"], spec())
        .with(&["status"], status())
        .into()
});

/// It is by far the largest part, and sharing it saves copies.
static DEPLOYMENT_SPEC: LazyLock<Schema> = LazyLock::new(Schema::of::<DeploymentSpec>);

fn spec() -> Struct {
    let install = strict().with(&["strategy"], Schema::String).with(&["spec"], install_strategy());
    let crds = strict().with(&["owned", "required"], Schema::list(crd_description()));
    let api_services =
        strict().with(&["owned", "required"], Schema::list(api_service_description()));
    let native_api = strict().with(&["group", "version", "kind"], Schema::String);
    let install_mode = strict().with(&["type"], Schema::String).with(&["supported"], Schema::Bool);
    let with_strings = |names| lenient().with(names, Schema::String);

    strict()
        .with(&["displayName", "description", "maturity"], Schema::String)
        .with(&["minKubeVersion", "replaces"], Schema::String)
        .with(&["keywords", "skips"], strings())
        .with(&["labels", "annotations"], Schema::map(Schema::String))
        .with(&["install"], install)
        .with(&["version"], Schema::Version)
        .with(&["release"], Schema::Release)
        .with(&["customresourcedefinitions"], crds)
        .with(&["apiservicedefinitions"], api_services)
        .with(&["webhookdefinitions"], Schema::list(webhook_description()))
        .with(&["nativeAPIs"], Schema::list(native_api))
        .with(&["maintainers"], Schema::list(with_strings(&["name", "email"])))
        .with(&["provider"], with_strings(&["name", "url"]))
        .with(&["links"], Schema::list(with_strings(&["name", "url"])))
        .with(&["icon"], Schema::list(with_strings(&["base64data", "mediatype"])))
        .with(&["installModes"], Schema::list(install_mode))
        .with(&["selector"], Schema::of::<LabelSelector>())
        .with(&["cleanup"], strict().with(&["enabled"], Schema::Bool))
        .with(&["relatedImages"], Schema::list(with_strings(&["name", "image"])))
}

fn install_strategy() -> Struct {
    let deployment = strict()
        .with(&["name"], Schema::String)
        .with(&["spec"], Schema::Shared(&DEPLOYMENT_SPEC))
        .with(&["label"], Schema::map(Schema::String));
    let rule = strict().with(field_names::<PolicyRule>(), strings());
    let permission =
        strict().with(&["serviceAccountName"], Schema::String).with(&["rules"], Schema::list(rule));

    strict()
        .with(&["deployments"], Schema::list(deployment))
        .with(&["permissions", "clusterPermissions"], Schema::list(permission))
}

fn crd_description() -> Struct {
    let resource = lenient().with(&["name", "kind", "version"], Schema::String);
    let descriptor = lenient()
        .with(&["path", "displayName", "description"], Schema::String)
        .with(&["x-descriptors"], strings())
        .with(&["value"], Schema::Any);
    let descriptor_lists = ["statusDescriptors", "specDescriptors", "actionDescriptors"];

    lenient()
        .with(&["name", "version", "kind", "displayName", "description"], Schema::String)
        .with(&["resources"], Schema::list(resource))
        .with(&descriptor_lists, Schema::list(descriptor))
}

fn api_service_description() -> Struct {
    crd_description()
        .with(&["group", "deploymentName"], Schema::String)
        .with(&["containerPort"], Schema::Int32)
}

fn webhook_description() -> Struct {
    let rule = strict()
        .with(field_names::<RuleWithOperations>(), strings())
        .with(&["scope"], Schema::String);

    strict()
        .with(&["generateName", "type", "deploymentName", "webhookPath"], Schema::String)
        .with(&["failurePolicy", "matchPolicy", "reinvocationPolicy"], Schema::String)
        .with(&["sideEffects"], Schema::String)
        .with(&["containerPort", "timeoutSeconds"], Schema::Int32)
        .with(&["targetPort"], Schema::IntOrString)
        .with(&["admissionReviewVersions", "conversionCRDs"], strings())
        .with(&["objectSelector"], Schema::of::<LabelSelector>())
        .with(&["rules"], Schema::list(rule))
}

/// Authors sometimes copy a CSV from a cluster, and OLM decodes its status too.
fn status() -> Struct {
    let condition = lenient()
        .with(&["phase"], Schema::String)
        .with(&["lastUpdateTime", "lastTransitionTime"], Schema::Time);

    lenient()
        .with(&["phase", "message", "reason"], Schema::String)
        .with(&["lastUpdateTime", "lastTransitionTime"], Schema::Time)
        .with(&["certsLastUpdated", "certsRotateAt"], Schema::Time)
        .with(&["conditions"], Schema::list(condition))
        .with(&["requirementStatus"], Schema::list(lenient()))
        .with(&["cleanup"], lenient())
}

/// A struct in which every unknown field is reported.
fn strict() -> Struct {
    Struct::new(StructKind::Olm)
}

/// A struct in which an unknown field is reported only if it looks like a typo.
fn lenient() -> Struct {
    Struct::new(StructKind::OlmWithExtras)
}

fn strings() -> Schema {
    Schema::list(Schema::String)
}
