//! The APIs that a bundle provides and needs, and whether the cluster can meet those needs.

use semver::Version;

use crate::bundle::{Bundle, SUPPORTED_KINDS};
use crate::k8s::{Crd, ObjectExt};
use crate::olm::{ApiKind, Csv, Predicate, Property, Requirement};
use crate::toolbox::operator::problem::Problem;
use crate::toolbox::operator::steps::step_for;

#[derive(Debug, Default)]
pub struct Apis {
    pub provided: Vec<ApiKind>,
    /// Those of the bundle's own objects.
    pub held: Vec<ApiKind>,
    required: Vec<ApiKind>,
    owned: Vec<ApiKind>,
    /// The objects of kinds that OLM does not install.
    refused: Vec<String>,
}

impl Apis {
    pub fn of(bundle: &Bundle, crds: &[Crd], declared: &[Property]) -> Self {
        let spec = &bundle.csv.spec;
        let mut apis = Self {
            provided: spec.api_services.owned.iter().map(|it| it.api()).collect(),
            ..Self::default()
        };
        apis.owned.extend(spec.crds.owned.iter().map(|crd| crd.api()));
        apis.required.extend(bundle.csv.required_apis().chain(spec.native_apis.iter().cloned()));
        for crd in crds {
            let api = |version: &String| ApiKind::of_crd(crd.name(), version, &crd.spec.names.kind);
            apis.provided.extend(crd.served_versions().map(api));
        }
        for requirement in declared.iter().filter_map(Requirement::of) {
            if let Predicate::Api(api) = requirement.predicate {
                apis.required.push(api.api());
            }
        }
        let steps = bundle.objects().map(|(_, object)| step_for(object));
        for step in steps.filter(|step| step.built_in_kind().is_none()) {
            match SUPPORTED_KINDS.contains(&&*step.kind) {
                true => apis.held.push(ApiKind::new(&step.group, &step.version, &step.kind)),
                false => apis.refused.push(format!("{} {}", step.kind, step.name)),
            }
        }
        apis
    }

    /// Each API that must be served, and what the bundle does with it.
    pub fn needed(&self) -> impl Iterator<Item = (&'static str, &ApiKind)> {
        let lists = [("holds a", &self.held), ("requires", &self.required), ("owns", &self.owned)];
        lists.into_iter().flat_map(|(verb, apis)| apis.iter().map(move |api| (verb, api)))
    }

    /// `available` is what the cluster serves, and what the sources bring.
    pub fn problems(&self, name: &str, available: &[ApiKind]) -> Vec<Problem> {
        let (mut problems, mut missing) = (Vec::new(), Vec::new());
        if !self.refused.is_empty() {
            let refused = self.refused.join(", ");
            let what = format!("{name} holds objects of kinds that OLM refuses: {refused}");
            let help = "take them out of the bundle, and have the operator create them";
            problems.push(Problem::new(what, help));
        }
        for (verb, api) in self.needed() {
            if api.is_among(available) || api.is_among(&missing) {
                continue;
            }
            let help = match api.group.as_str() {
                _ if verb == "owns" => "add a CRD that serves this version to the bundle".into(),
                "" | "apiextensions.k8s.io" | "policy" | "scheduling.k8s.io" => {
                    "use a version of the API that this Kubernetes has".into()
                }
                group => {
                    format!(
                        "first install what provides {group}, add its bundle as a source, or pass --with-dependencies and --catalog"
                    )
                }
            };
            let what = format!("{name} {verb} {api}, which the cluster does not serve");
            problems.push(Problem::new(what, help));
            missing.push(api.clone());
        }
        problems
    }
}

/// Like OLM, this drops a vendor's suffix from the server's version.
pub fn too_old(csv: &Csv, server: &str) -> Option<Problem> {
    let (name, least) = (csv.name(), Some(&csv.spec.min_kube_version).filter(|it| !it.is_empty())?);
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
    use crate::k8s::view;

    #[test]
    fn a_vendors_suffix_does_not_make_a_cluster_older() {
        let refuses = |least, server| {
            let csv = view(&serde_json::json!({"spec": {"minKubeVersion": least}})).unwrap();
            too_old(&csv, server).is_some()
        };
        assert!(!refuses("1.30.0", "v1.30.0-eks-1"));
        assert!(!refuses("v1.9.0", "v1.30.2+k3s1"));
        assert!(refuses("1.30.3", "v1.30.2+k3s1"));
        assert!(refuses("1.20", "v1.30.2"));
    }
}
