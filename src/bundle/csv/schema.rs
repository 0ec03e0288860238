//! The fields of `operators.coreos.com/v1alpha1` ClusterServiceVersion, with their types.

use k8s_openapi::api::apps::v1::DeploymentSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, Time};

use super::shape::Shape::{
    self, Bool, Int32, IntOrText, List, Map, Release, Struct, Text, Typed, Version,
};
use super::typed::decode;

const TEXTS: Shape = List(&Text);
const SELECTOR: Shape = Typed(decode::<LabelSelector>);
const TIME: Shape = Typed(decode::<Time>);
const LINK: Shape = Struct(&[("name", Text), ("url", Text)]);

pub const CSV: Shape = Struct(&[
    ("apiVersion", Text),
    ("metadata", Typed(decode::<ObjectMeta>)),
    ("spec", SPEC),
    ("status", STATUS),
]);

pub fn spell_as_declared(csv: &mut serde_json::Value) {
    CSV.spell_as_declared(csv);
}

const SPEC: Shape = Struct(&[
    ("install", Struct(&[("strategy", Text), ("spec", STRATEGY)])),
    ("version", Version),
    ("release", Release),
    ("maturity", Text),
    ("customresourcedefinitions", Struct(&[("owned", List(&CRD)), ("required", List(&CRD))])),
    (
        "apiservicedefinitions",
        Struct(&[("owned", List(&API_SERVICE)), ("required", List(&API_SERVICE))]),
    ),
    ("webhookdefinitions", List(&WEBHOOK)),
    ("nativeAPIs", List(&Struct(&[("group", Text), ("version", Text), ("kind", Text)]))),
    ("minKubeVersion", Text),
    ("displayName", Text),
    ("description", Text),
    ("keywords", TEXTS),
    ("maintainers", List(&Struct(&[("name", Text), ("email", Text)]))),
    ("provider", LINK),
    ("links", List(&LINK)),
    ("icon", List(&Struct(&[("base64data", Text), ("mediatype", Text)]))),
    ("installModes", List(&Struct(&[("type", Text), ("supported", Bool)]))),
    ("replaces", Text),
    ("labels", Map(&Text)),
    ("annotations", Map(&Text)),
    ("selector", SELECTOR),
    ("cleanup", Struct(&[("enabled", Bool)])),
    ("skips", TEXTS),
    ("relatedImages", List(&Struct(&[("name", Text), ("image", Text)]))),
]);

const STRATEGY: Shape = Struct(&[
    (
        "deployments",
        List(&Struct(&[
            ("name", Text),
            ("spec", Typed(decode::<DeploymentSpec>)),
            ("label", Map(&Text)),
        ])),
    ),
    ("permissions", PERMISSIONS),
    ("clusterPermissions", PERMISSIONS),
]);

const PERMISSIONS: Shape =
    List(&Struct(&[("serviceAccountName", Text), ("rules", List(&POLICY_RULE))]));

const POLICY_RULE: Shape = Struct(&[
    ("verbs", TEXTS),
    ("apiGroups", TEXTS),
    ("resources", TEXTS),
    ("resourceNames", TEXTS),
    ("nonResourceURLs", TEXTS),
]);

const RESOURCES: Shape = List(&Struct(&[("name", Text), ("kind", Text), ("version", Text)]));

const DESCRIPTORS: Shape = List(&Struct(&[
    ("path", Text),
    ("displayName", Text),
    ("description", Text),
    ("x-descriptors", TEXTS),
]));

const CRD: Shape = Struct(&[
    ("name", Text),
    ("version", Text),
    ("kind", Text),
    ("displayName", Text),
    ("description", Text),
    ("resources", RESOURCES),
    ("statusDescriptors", DESCRIPTORS),
    ("specDescriptors", DESCRIPTORS),
    ("actionDescriptors", DESCRIPTORS),
]);

const API_SERVICE: Shape = Struct(&[
    ("name", Text),
    ("group", Text),
    ("version", Text),
    ("kind", Text),
    ("deploymentName", Text),
    ("containerPort", Int32),
    ("displayName", Text),
    ("description", Text),
    ("resources", RESOURCES),
    ("statusDescriptors", DESCRIPTORS),
    ("specDescriptors", DESCRIPTORS),
    ("actionDescriptors", DESCRIPTORS),
]);

const WEBHOOK: Shape = Struct(&[
    ("generateName", Text),
    ("type", Text),
    ("deploymentName", Text),
    ("containerPort", Int32),
    ("targetPort", IntOrText),
    ("rules", List(&WEBHOOK_RULE)),
    ("failurePolicy", Text),
    ("matchPolicy", Text),
    ("objectSelector", SELECTOR),
    ("sideEffects", Text),
    ("timeoutSeconds", Int32),
    ("admissionReviewVersions", TEXTS),
    ("reinvocationPolicy", Text),
    ("webhookPath", Text),
    ("conversionCRDs", TEXTS),
]);

const WEBHOOK_RULE: Shape = Struct(&[
    ("operations", TEXTS),
    ("apiGroups", TEXTS),
    ("apiVersions", TEXTS),
    ("resources", TEXTS),
    ("scope", Text),
]);

/// Authors paste a CSV from a cluster now and then, and OLM decodes its status too.
const STATUS: Shape = Struct(&[
    ("phase", Text),
    ("message", Text),
    ("reason", Text),
    ("lastUpdateTime", TIME),
    ("lastTransitionTime", TIME),
    ("certsLastUpdated", TIME),
    ("certsRotateAt", TIME),
    (
        "conditions",
        List(&Struct(&[("phase", Text), ("lastUpdateTime", TIME), ("lastTransitionTime", TIME)])),
    ),
    ("requirementStatus", List(&Struct(&[]))),
    ("cleanup", Struct(&[])),
]);
