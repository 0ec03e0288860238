//! The fields that Go's types have for the built-in kinds which a bundle may hold.
//!
//! OLM decodes such an object into its type, which takes any letter case and drops nulls and unknown
//! fields. Server-side apply refuses what that would drop.

use serde_json::Value;

use self::Fields::*;
use super::json::Json;
use super::namesake::is_custom_group;

enum Fields {
    /// The names of the plain fields, with spaces between them, and then the nested ones.
    Struct(&'static str, &'static [(&'static str, &'static Fields)]),
    /// Any keys.
    Map(&'static Fields),
    /// Any keys, with strings.
    Texts,
}

/// Leaves what the author of `object` asks for: no status, and nothing that a server sets.
pub fn conform(object: &mut Value) {
    let fields = match (object.text("apiVersion"), object.text("kind")) {
        ("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition") => Some(&V1BETA1_CRD),
        (api_version, _) if is_custom_group(api_version) => None,
        (_, kind) => KINDS.iter().find(|(name, _)| *name == kind).map(|(_, fields)| fields),
    };
    let Some(members) = object.as_object_mut() else { return };
    members.remove("status");
    let header = ["apiVersion", "kind", "metadata"].map(|key| members.remove_entry(key));
    fields.into_iter().for_each(|fields| fields.conform(object));
    object
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.extend(header.clone().into_iter().flatten()));
    object.get_mut("metadata").into_iter().for_each(|it| METADATA.conform(it));
}

impl Fields {
    fn conform(&self, value: &mut Value) {
        match (self, value) {
            (_, Value::Array(items)) => items.iter_mut().for_each(|it| self.conform(it)),
            (Map(fields), Value::Object(all)) => all.values_mut().for_each(|it| fields.conform(it)),
            (Texts, Value::Object(all)) => {
                all.values_mut().filter(|it| it.is_null()).for_each(|it| *it = "".into());
            }
            (Struct(plain, nested), Value::Object(members)) => {
                let mut respelled = Vec::new();
                members.retain(|key, value| {
                    let is_it = |name: &&str| name.eq_ignore_ascii_case(key);
                    let inner = nested.iter().find(|(name, _)| is_it(name));
                    inner.into_iter().for_each(|(_, fields)| fields.conform(value));
                    let name = inner.map(|it| it.0).or_else(|| plain.split(' ').find(is_it));
                    let Some(name) = name.filter(|_| !value.is_null()) else { return false };
                    respelled.extend((name != key).then(|| (name, value.take())));
                    name == key
                });
                for (name, value) in respelled {
                    members.entry(name).or_insert(value);
                }
            }
            _ => {}
        }
    }
}

static METADATA: Fields =
    Struct("name generateName finalizers", &[("labels", &Texts), ("annotations", &Texts)]);

static KINDS: [(&str, Fields); 12] = [
    ("CustomResourceDefinition", Struct("", &[("spec", &CRD_SPEC)])),
    ("ConfigMap", Struct("binaryData immutable", &[("data", &Texts)])),
    ("Secret", Struct("type immutable", &[("data", &Texts), ("stringData", &Texts)])),
    ("ServiceAccount", Struct("automountServiceAccountToken imagePullSecrets secrets", &[])),
    ("Service", Struct("", &[("spec", &SERVICE_SPEC)])),
    ("Role", Struct("", &[("rules", &RULE)])),
    ("ClusterRole", Struct("aggregationRule", &[("rules", &RULE)])),
    ("RoleBinding", BINDING),
    ("ClusterRoleBinding", BINDING),
    ("PriorityClass", Struct("value globalDefault description preemptionPolicy", &[])),
    ("PodDisruptionBudget", Struct("", &[("spec", &DISRUPTION_SPEC)])),
    ("NetworkPolicy", Struct("", &[("spec", &NETWORK_POLICY_SPEC)])),
];

static RULE: Fields = Struct("verbs apiGroups resources resourceNames nonResourceURLs", &[]);
const BINDING: Fields = Struct(
    "",
    &[
        ("roleRef", &Struct("apiGroup kind name", &[])),
        ("subjects", &Struct("apiGroup kind name namespace", &[])),
    ],
);

static SERVICE_SPEC: Fields = Struct(
    "type clusterIP clusterIPs externalIPs externalName externalTrafficPolicy internalTrafficPolicy \
     sessionAffinity sessionAffinityConfig loadBalancerIP loadBalancerClass loadBalancerSourceRanges \
     allocateLoadBalancerNodePorts healthCheckNodePort publishNotReadyAddresses ipFamilies \
     ipFamilyPolicy trafficDistribution",
    &[
        ("selector", &Texts),
        ("ports", &Struct("name protocol appProtocol port targetPort nodePort", &[])),
    ],
);

static SELECTOR: Fields = Struct("matchExpressions", &[("matchLabels", &Texts)]);
static DISRUPTION_SPEC: Fields =
    Struct("minAvailable maxUnavailable unhealthyPodEvictionPolicy", &[("selector", &SELECTOR)]);
static NETWORK_POLICY_SPEC: Fields =
    Struct("ingress egress policyTypes", &[("podSelector", &SELECTOR)]);

static CRD_SPEC: Fields = Struct(
    "group scope preserveUnknownFields",
    &[
        ("names", &CRD_NAMES),
        ("versions", &CRD_VERSION),
        ("conversion", &Struct("strategy webhook", &[])),
    ],
);
static CRD_NAMES: Fields = Struct("plural singular kind listKind shortNames categories", &[]);
static CRD_VERSION: Fields = Struct(
    "name served storage deprecated deprecationWarning selectableFields",
    &[
        ("schema", &VALIDATION),
        ("subresources", &Struct("status scale", &[])),
        (
            "additionalPrinterColumns",
            &Struct("name type format description priority jsonPath", &[]),
        ),
    ],
);
static V1BETA1_CRD: Fields = Struct("", &[("spec", &V1BETA1_CRD_SPEC)]);
static V1BETA1_CRD_SPEC: Fields = Struct(
    "group version scope preserveUnknownFields subresources additionalPrinterColumns conversion",
    &[("names", &CRD_NAMES), ("versions", &CRD_VERSION), ("validation", &VALIDATION)],
);

static VALIDATION: Fields = Struct("", &[("openAPIV3Schema", &SCHEMA)]);
/// The commonest come first. What the API server forbids stays, for it to refuse.
static SCHEMA: Fields = Struct(
    "type description required format enum default pattern title example nullable minimum maximum \
     x-kubernetes-list-type x-kubernetes-map-type x-kubernetes-list-map-keys \
     x-kubernetes-int-or-string x-kubernetes-preserve-unknown-fields x-kubernetes-embedded-resource \
     exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems \
     minProperties maxProperties externalDocs id $schema $ref patternProperties dependencies \
     additionalItems definitions",
    &[
        ("properties", &Map(&SCHEMA)),
        ("items", &SCHEMA),
        ("additionalProperties", &SCHEMA),
        ("allOf", &SCHEMA),
        ("anyOf", &SCHEMA),
        ("oneOf", &SCHEMA),
        ("not", &SCHEMA),
        ("x-kubernetes-validations", &VALIDATION_RULE),
    ],
);
static VALIDATION_RULE: Fields =
    Struct("rule message messageExpression reason fieldPath optionalOldSelf", &[]);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_go_keeps_is_left_and_the_authors_own_keys_stay() {
        let crd = |schema, metadata| {
            let spec = json!({"versions": [{"schema": {"openAPIV3Schema": schema}}]});
            json!({"kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
        };
        let field =
            json!({"Type": "object", "minLenght": 1, "title": null, "default": {"X": null}});
        let metadata = json!({"uid": "a", "labels": {"b": null}});
        let mut typed = crd(json!({"properties": {"Type": field}}), metadata);
        conform(&mut typed);
        let field = json!({"type": "object", "default": {"X": null}});
        assert_eq!(
            typed,
            crd(json!({"properties": {"Type": field}}), json!({"labels": {"b": ""}}))
        );
    }
}
