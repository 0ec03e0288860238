//! The defaults and the unordered lists of the objects in a bundle, each at its place.
//!
//! A default that is missing here costs only a line of `info`. A list is a set only if Kubernetes
//! declares it as a map or a set, or if its entries are documented as alternatives. `env` and the
//! containers are declared as maps too, but their order has an effect.

use super::shape::Fields;
use super::shape::Shape::{
    self, AsWritten, DefaultFalse, DefaultNumber, DefaultText, List, Map, Optional, Quantity, Set,
    Struct,
};
use crate::k8s::is_custom_group;

const PLAIN_MAP: Shape = Map(&AsWritten);
const PLAIN_SET: Shape = Set(&AsWritten);
const PLAIN_STRUCT: Shape = Struct(&[]);
const PROTOCOL: (&str, Shape) = ("protocol", DefaultText("TCP"));
const METADATA: (&str, Shape) = ("metadata", OBJECT_METADATA);

pub const OBJECT_METADATA: Shape =
    Struct(&[("annotations", PLAIN_MAP), ("finalizers", PLAIN_SET), ("labels", PLAIN_MAP)]);

pub const CSV: Shape = Struct(&[METADATA, ("spec", Struct(CSV_SPEC))]);

const CSV_SPEC: Fields = &[
    ("annotations", PLAIN_MAP),
    ("apiservicedefinitions", API_DEFINITIONS),
    ("cleanup", Struct(&[("enabled", DefaultFalse)])),
    ("customresourcedefinitions", API_DEFINITIONS),
    ("icon", List(&PLAIN_STRUCT)),
    ("install", Struct(&[("spec", Struct(&[("deployments", List(&DEPLOYMENT))]))])),
    ("installModes", Set(&Struct(&[("supported", DefaultFalse)]))),
    ("labels", PLAIN_MAP),
    ("links", List(&PLAIN_STRUCT)),
    ("maintainers", List(&PLAIN_STRUCT)),
    ("nativeAPIs", List(&PLAIN_STRUCT)),
    ("provider", PLAIN_STRUCT),
    // Tools write this list in the order of a Go map.
    ("relatedImages", Set(&PLAIN_STRUCT)),
    ("webhookdefinitions", List(&Struct(WEBHOOK))),
];

const API_DEFINITIONS: Shape = Struct(&[("owned", API_LIST), ("required", API_LIST)]);
const API_LIST: Shape = List(&Struct(&[
    ("actionDescriptors", List(&PLAIN_STRUCT)),
    ("resources", List(&PLAIN_STRUCT)),
    ("specDescriptors", List(&PLAIN_STRUCT)),
    ("statusDescriptors", List(&PLAIN_STRUCT)),
]));

const WEBHOOK: Fields = &[
    ("containerPort", DefaultNumber(443)),
    ("conversionCRDs", PLAIN_SET),
    ("failurePolicy", DefaultText("Fail")),
    ("matchPolicy", DefaultText("Equivalent")),
    ("objectSelector", PLAIN_STRUCT),
    ("reinvocationPolicy", DefaultText("Never")),
    ("timeoutSeconds", DefaultNumber(10)),
];

/// An entry of the CSV's `deployments`.
pub const DEPLOYMENT: Shape = Struct(&[("label", PLAIN_MAP), ("spec", Struct(DEPLOYMENT_SPEC))]);

const DEPLOYMENT_SPEC: Fields = &[
    ("minReadySeconds", DefaultNumber(0)),
    ("paused", DefaultFalse),
    ("progressDeadlineSeconds", DefaultNumber(600)),
    ("replicas", DefaultNumber(1)),
    ("strategy", Struct(&[("type", DefaultText("RollingUpdate"))])),
    ("template", Struct(&[METADATA, ("spec", Struct(POD))])),
];

const POD: Fields = &[
    ("containers", List(&Struct(CONTAINER))),
    ("dnsPolicy", DefaultText("ClusterFirst")),
    ("hostAliases", PLAIN_SET),
    ("hostIPC", DefaultFalse),
    ("hostNetwork", DefaultFalse),
    ("hostPID", DefaultFalse),
    ("imagePullSecrets", Set(&PLAIN_STRUCT)),
    ("initContainers", List(&Struct(CONTAINER))),
    ("nodeSelector", PLAIN_MAP),
    ("restartPolicy", DefaultText("Always")),
    ("schedulerName", DefaultText("default-scheduler")),
    ("securityContext", PLAIN_STRUCT),
    ("terminationGracePeriodSeconds", DefaultNumber(30)),
    ("tolerations", List(&PLAIN_STRUCT)),
    ("topologySpreadConstraints", PLAIN_SET),
    ("volumes", Set(&Struct(&[("configMap", REFERENCE), ("secret", REFERENCE)]))),
];

const CONTAINER: Fields = &[
    ("env", List(&Struct(&[("valueFrom", Optional(VALUE_SOURCE))]))),
    ("envFrom", List(&Struct(&[("configMapRef", REFERENCE), ("secretRef", REFERENCE)]))),
    ("livenessProbe", PROBE),
    ("ports", Set(&Struct(&[("hostPort", DefaultNumber(0)), PROTOCOL]))),
    ("readinessProbe", PROBE),
    ("resources", Struct(&[("limits", Map(&Quantity)), ("requests", Map(&Quantity))])),
    ("securityContext", Struct(&[("privileged", DefaultFalse)])),
    ("startupProbe", PROBE),
    ("stdin", DefaultFalse),
    ("terminationMessagePath", DefaultText("/dev/termination-log")),
    ("terminationMessagePolicy", DefaultText("File")),
    ("tty", DefaultFalse),
    ("volumeMounts", Set(&Struct(&[("readOnly", DefaultFalse)]))),
];

/// Names a ConfigMap or a Secret.
const REFERENCE: Shape = Optional(&[("optional", DefaultFalse)]);

const VALUE_SOURCE: Fields = &[
    ("configMapKeyRef", REFERENCE),
    ("fieldRef", Optional(&[("apiVersion", DefaultText("v1"))])),
    // Go writes this zero where the author gave no divisor.
    ("resourceFieldRef", Optional(&[("divisor", DefaultText("0"))])),
    ("secretKeyRef", REFERENCE),
];

const PROBE: Shape = Optional(&[
    ("failureThreshold", DefaultNumber(3)),
    ("httpGet", Optional(&[("scheme", DefaultText("HTTP"))])),
    ("initialDelaySeconds", DefaultNumber(0)),
    ("periodSeconds", DefaultNumber(10)),
    ("successThreshold", DefaultNumber(1)),
    ("timeoutSeconds", DefaultNumber(1)),
]);

const DATA: Fields =
    &[METADATA, ("binaryData", PLAIN_MAP), ("data", PLAIN_MAP), ("immutable", DefaultFalse)];

const BINDING: Fields = &[
    METADATA,
    ("roleRef", Struct(&[("apiGroup", DefaultText("rbac.authorization.k8s.io"))])),
    ("subjects", Set(&PLAIN_STRUCT)),
];

const SERVICE_SPEC: Fields = &[
    ("ports", Set(&Struct(&[PROTOCOL]))),
    ("selector", PLAIN_MAP),
    ("sessionAffinity", DefaultText("None")),
    ("type", DefaultText("ClusterIP")),
];

const NETWORK_RULES: Shape =
    Set(&Struct(&[("from", PLAIN_SET), ("ports", Set(&Struct(&[PROTOCOL]))), ("to", PLAIN_SET)]));

const NETWORK_POLICY_SPEC: Fields = &[
    ("egress", NETWORK_RULES),
    ("ingress", NETWORK_RULES),
    ("podSelector", PLAIN_STRUCT),
    ("policyTypes", PLAIN_SET),
];

/// The shape of an object that a bundle ships.
pub fn of_object(api_version: &str, kind: &str) -> Shape {
    match kind {
        _ if is_custom_group(api_version) => Struct(&[METADATA]),
        "ConfigMap" | "Secret" => Struct(DATA),
        "RoleBinding" | "ClusterRoleBinding" => Struct(BINDING),
        "Service" => Struct(&[METADATA, ("spec", Struct(SERVICE_SPEC))]),
        "NetworkPolicy" => Struct(&[METADATA, ("spec", Struct(NETWORK_POLICY_SPEC))]),
        _ => Struct(&[METADATA]),
    }
}
