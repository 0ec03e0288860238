//! The fields of `operators.coreos.com/v1alpha1` ClusterServiceVersion, with their types.

use k8s_openapi::api::apps::v1::DeploymentSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, Time};

use super::shape::Shape::{self, *};
use super::typed::decode;

const TEXTS: Shape = List(&Text);
const SELECTOR: Shape = Typed(decode::<LabelSelector>);
const TIME: Shape = Typed(decode::<Time>);
const LINK: Shape = Loose(&[("name url", Text)]);

pub const CSV: Shape = Struct(&[
    ("apiVersion kind", Text),
    ("metadata", Typed(decode::<ObjectMeta>)),
    ("spec", SPEC),
    ("status", STATUS),
]);

const SPEC: Shape = Struct(&[
    ("displayName description maturity minKubeVersion replaces", Text),
    ("keywords skips", TEXTS),
    ("labels annotations", Map(&Text)),
    ("install", Struct(&[("strategy", Text), ("spec", STRATEGY)])),
    ("version", Version),
    ("release", Release),
    ("customresourcedefinitions", Struct(&[("owned required", List(&CRD))])),
    ("apiservicedefinitions", Struct(&[("owned required", List(&API_SERVICE))])),
    ("webhookdefinitions", List(&WEBHOOK)),
    ("nativeAPIs", List(&Struct(&[("group version kind", Text)]))),
    ("maintainers", List(&Loose(&[("name email", Text)]))),
    ("provider", LINK),
    ("links", List(&LINK)),
    ("icon", List(&Loose(&[("base64data mediatype", Text)]))),
    ("installModes", List(&Struct(&[("type", Text), ("supported", Bool)]))),
    ("selector", SELECTOR),
    ("cleanup", Struct(&[("enabled", Bool)])),
    ("relatedImages", List(&Loose(&[("name image", Text)]))),
]);

const STRATEGY: Shape =
    Struct(&[("deployments", List(&DEPLOYMENT)), ("permissions clusterPermissions", PERMISSIONS)]);
const DEPLOYMENT: Shape =
    Struct(&[("name", Text), ("spec", Typed(decode::<DeploymentSpec>)), ("label", Map(&Text))]);
const PERMISSIONS: Shape = List(&Struct(&[("serviceAccountName", Text), ("rules", List(&RULE))]));
const RULE: Shape = Struct(&[("verbs apiGroups resources resourceNames nonResourceURLs", TEXTS)]);

const RESOURCES: Shape = List(&Loose(&[("name kind version", Text)]));
const DESCRIPTORS: Shape = List(&Loose(&[
    ("path displayName description", Text),
    ("x-descriptors", TEXTS),
    ("value", Any),
]));

const CRD: Shape = Loose(&[
    ("name version kind displayName description", Text),
    ("resources", RESOURCES),
    ("statusDescriptors specDescriptors actionDescriptors", DESCRIPTORS),
]);

const API_SERVICE: Shape = Loose(&[
    ("name group version kind deploymentName displayName description", Text),
    ("containerPort", Int32),
    ("resources", RESOURCES),
    ("statusDescriptors specDescriptors actionDescriptors", DESCRIPTORS),
]);

const WEBHOOK: Shape = Struct(&[
    ("generateName type deploymentName webhookPath", Text),
    ("failurePolicy matchPolicy sideEffects reinvocationPolicy", Text),
    ("containerPort timeoutSeconds", Int32),
    ("targetPort", IntOrText),
    ("admissionReviewVersions conversionCRDs", TEXTS),
    ("objectSelector", SELECTOR),
    ("rules", List(&WEBHOOK_RULE)),
]);
const WEBHOOK_RULE: Shape =
    Struct(&[("operations apiGroups apiVersions resources", TEXTS), ("scope", Text)]);

/// Authors paste a CSV from a cluster now and then, and OLM decodes its status too.
const STATUS: Shape = Loose(&[
    ("phase message reason", Text),
    ("lastUpdateTime lastTransitionTime certsLastUpdated certsRotateAt", TIME),
    ("conditions", List(&Loose(&[("phase", Text), ("lastUpdateTime lastTransitionTime", TIME)]))),
    ("requirementStatus", List(&Loose(&[]))),
    ("cleanup", Loose(&[])),
]);
