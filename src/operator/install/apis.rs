//! The APIs that a bundle provides and needs, and whether the cluster can meet those needs.

use std::fmt::{self, Display};

use semver::Version;
use serde_json::Value;

use crate::bundle::{Bundle, KNOWN_METADATA_FILES, SUPPORTED_KINDS};
use crate::cluster::Kind;
use crate::error::Result;
use crate::json::Fields;
use crate::operator::discovery::Discovery;
use crate::operator::steps::{Step, own_steps};
use crate::operator::{Problem, csv};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Api {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty unless a CRD is meant. OLM then goes by this, and ignores the kind.
    plural: String,
}

impl Api {
    fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural: "".into() }
    }

    fn of_crd(name: &str, version: &str, kind: &str) -> Self {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        Self { plural: plural.into(), ..Self::new(group, version, kind) }
    }

    fn described(crd: &Value) -> Self {
        Self::of_crd(crd.text("/name"), crd.text("/version"), crd.text("/kind"))
    }

    fn named(api: &Value) -> Self {
        Self::new(api.text("/group"), api.text("/version"), api.text("/kind"))
    }

    fn is_called(&self, kind: &str, plural: &str) -> bool {
        if self.plural.is_empty() { self.kind == kind } else { self.plural == plural }
    }

    pub fn is_among(&self, provided: &[Self]) -> bool {
        let mut siblings =
            provided.iter().filter(|it| it.group == self.group && it.version == self.version);
        siblings.any(|it| self.is_called(&it.kind, &it.plural))
    }

    async fn is_served(&self, discovery: &mut Discovery<'_>) -> Result<bool> {
        let kinds = discovery.kinds(&self.group, &self.version).await?;
        Ok(kinds.iter().any(|kind| self.is_called(&kind.name, &kind.plural)))
    }
}

impl Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.group.is_empty() { "" } else { "/" };
        write!(f, "{} ({}{slash}{})", self.kind, self.group, self.version)
    }
}

pub fn provided_by(bundle: &Bundle) -> Result<Vec<Api>> {
    let services = bundle.csv.items("/spec/apiservicedefinitions/owned");
    let mut provided: Vec<_> = services.iter().map(Api::named).collect();
    for entry in &bundle.entries {
        if entry.is_of_kind(&Kind::CRD.name) {
            let crd = entry.value()?;
            let versions = crd.items("/spec/versions").iter();
            let served = versions.filter(|version| version.get("served") == Some(&true.into()));
            // A v1beta1 CRD may name its one version outside the list.
            let served = served.map(|it| it.text("/name")).chain([crd.text("/spec/version")]);
            let (served, kind) = (served.filter(|it| !it.is_empty()), crd.text("/spec/names/kind"));
            provided.extend(served.map(|version| Api::of_crd(crd.name(), version, kind)));
        }
    }
    Ok(provided)
}

/// The APIs of the bundle's own objects.
pub fn held_by(bundle: &Bundle) -> Vec<Api> {
    let steps = own_steps(bundle);
    let steps = steps.filter(|step| is_installable(step) && step.built_in_kind().is_none());
    steps.map(|step| Api::new(&step.group, &step.version, &step.kind)).collect()
}

fn is_installable(step: &Step) -> bool {
    step.built_in_kind().is_some() || SUPPORTED_KINDS.contains(&&*step.kind)
}

fn required_by(bundle: &Bundle, dependencies: &[Value]) -> Vec<Api> {
    let csv = &bundle.csv;
    let named = [csv.items("/spec/apiservicedefinitions/required"), csv.items("/spec/nativeAPIs")];
    let declared = dependencies.iter().filter(|it| it.text("/type").starts_with("olm.gvk"));
    let named = named.into_iter().flatten().chain(declared.filter_map(|it| it.get("value")));
    csv.items(csv::REQUIRED_CRDS).iter().map(Api::described).chain(named.map(Api::named)).collect()
}

/// The entries of `dependencies.yaml`, and the requirements in `properties.yaml`.
pub fn dependencies(bundle: &Bundle) -> Vec<Value> {
    let files =
        bundle.entries.iter().filter(|entry| KNOWN_METADATA_FILES.contains(&entry.file_name()));
    let mut found = Vec::new();
    // Validation has warned of a file that does not parse.
    for file in files.filter_map(|file| file.value().ok()) {
        let properties = file.items("/properties").iter();
        let required = properties.filter(|it| it.text("/type").ends_with(".required"));
        found.extend(file.items("/dependencies").iter().chain(required).cloned());
    }
    found
}

/// All that the cluster lacks for `bundle`, given the APIs that the sources bring.
pub async fn problems(
    bundle: &Bundle,
    provided: &[Api],
    discovery: &mut Discovery<'_>,
) -> Result<Vec<Problem>> {
    let name = bundle.csv.name();
    let mut problems = Vec::new();
    let refused = own_steps(bundle).filter(|step| !is_installable(step));
    let refused: Vec<_> = refused.map(|step| format!("{} {}", step.kind, step.name)).collect();
    if !refused.is_empty() {
        problems.push(Problem::new(
            format!("{name} holds objects of kinds that OLM refuses: {}", refused.join(", ")),
            "take them out of the bundle, and have the operator create them",
        ));
    }

    let owned = bundle.csv.items(csv::OWNED_CRDS).iter().map(Api::described).collect();
    let required = required_by(bundle, &dependencies(bundle));
    let mut missing: Vec<Api> = Vec::new();
    for (verb, apis) in [("holds a", held_by(bundle)), ("requires", required), ("owns", owned)] {
        for api in apis {
            if api.is_among(provided) || api.is_among(&missing) || api.is_served(discovery).await? {
                continue;
            }
            let help = match api.group.as_str() {
                _ if verb == "owns" => "add a CRD that serves this version to the bundle".into(),
                "" | "apiextensions.k8s.io" | "policy" | "scheduling.k8s.io" => {
                    "use a version of the API that this Kubernetes has".into()
                }
                group => {
                    format!("first install what provides {group}, or add its bundle as a source")
                }
            };
            let what = format!("{name} {verb} {api}, which the cluster does not serve");
            problems.push(Problem::new(what, help));
            missing.push(api);
        }
    }
    if !bundle.csv.text("/spec/minKubeVersion").is_empty() {
        problems.extend(too_old(&bundle.csv, &discovery.version().await?));
    }
    Ok(problems)
}

/// Like OLM, this drops a vendor's suffix from the server's version.
fn too_old(csv: &Value, server: &str) -> Option<Problem> {
    let (name, least) = (csv.name(), csv.text("/spec/minKubeVersion"));
    let Ok(wanted) = Version::parse(least.trim_start_matches('v')) else {
        let what = format!("{name} has the minKubeVersion {least}, which OLM cannot read");
        return Some(Problem::new(what, "give three numbers, such as 1.28.0"));
    };
    let actual = Version::parse(server.trim_start_matches('v').split(['-', '+']).next()?).ok()?;
    wanted.cmp_precedence(&actual).is_gt().then(|| {
        let what = format!("{name} has the minKubeVersion {least}, and the cluster runs {server}");
        Problem::new(what, "upgrade the cluster, or choose an older bundle")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_suffix_does_not_make_a_cluster_older() {
        let refuses = |least, server| {
            too_old(&serde_json::json!({"spec": {"minKubeVersion": least}}), server).is_some()
        };
        assert!(!refuses("1.30.0", "v1.30.0-eks-1"));
        assert!(!refuses("v1.9.0", "v1.30.2+k3s1"));
        assert!(refuses("1.30.3", "v1.30.2+k3s1"));
        assert!(refuses("1.20", "v1.30.2"));
    }
}
