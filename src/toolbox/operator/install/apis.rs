//! The APIs that a bundle provides and needs, and whether the cluster meets those needs. No I/O.

use std::fmt::{self, Display};

use semver::Version;

use super::crd::Crd;
use crate::bundle::{Bundle, SUPPORTED_KINDS};
use crate::k8s::ObjectExt;
use crate::olm::requirement::Requirement;
use crate::olm::{ApiKind, Csv, Predicate, Property};
use crate::reason::Reason;
use crate::toolbox::operator::problem::Problem;
use crate::toolbox::operator::steps::step_for;

#[derive(Debug, Default)]
pub struct BundleApis {
    pub provided: Vec<ApiKind>,
    /// The APIs that must be served, each with the reason.
    pub needed: Vec<(Need, ApiKind)>,
    /// The objects of kinds that OLM does not install, as `KIND NAME`.
    unsupported_objects: Vec<String>,
}

/// Why a bundle needs an API. It displays as the verb of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    HasObject,
    Requires,
    OwnsCrd,
}

impl Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HasObject => "holds a",
            Self::Requires => "requires",
            Self::OwnsCrd => "owns",
        })
    }
}

impl BundleApis {
    pub fn of(bundle: &Bundle, crds: &[Crd], declared: &[Property]) -> Self {
        let spec = &bundle.csv.spec;
        let mut apis = Self::default();
        for api_service in &spec.api_services.owned {
            apis.provided.push(api_service.api());
        }
        for crd in crds {
            for version in crd.served_versions() {
                apis.provided.push(ApiKind::of_crd(crd.name(), version, &crd.spec.names.kind));
            }
        }

        for (_, object) in bundle.objects() {
            let step = step_for(object);
            if step.built_in_kind().is_some() {
                continue;
            }
            if SUPPORTED_KINDS.contains(&step.kind.as_str()) {
                let api = ApiKind::new(&step.group, &step.version, &step.kind);
                apis.needed.push((Need::HasObject, api));
            } else {
                apis.unsupported_objects.push(format!("{} {}", step.kind, step.name));
            }
        }
        for api in bundle.csv.required_apis().chain(spec.native_apis.iter().cloned()) {
            apis.needed.push((Need::Requires, api));
        }
        for requirement in declared.iter().filter_map(Requirement::of) {
            if let Predicate::Api(gvk) = requirement.predicate {
                apis.needed.push((Need::Requires, gvk.api()));
            }
        }
        for crd in &spec.crds.owned {
            apis.needed.push((Need::OwnsCrd, crd.api()));
        }
        apis
    }

    /// Whether the bundle has an object of a kind that only another of the sources provides.
    pub fn has_object_of_other_source(&self, provided_by_sources: &[ApiKind]) -> bool {
        self.needed.iter().any(|(need, api)| {
            *need == Need::HasObject
                && api.is_among(provided_by_sources)
                && !api.is_among(&self.provided)
        })
    }

    /// `available` holds the APIs that the cluster serves, and those that the sources provide.
    pub fn problems(&self, csv_name: &str, available: &[ApiKind]) -> Vec<Problem> {
        let mut problems = Vec::new();
        if !self.unsupported_objects.is_empty() {
            let objects = self.unsupported_objects.join(", ");
            problems.push(Problem::new(
                format!("{csv_name} holds objects of kinds that OLM refuses: {objects}"),
                "take them out of the bundle, and have the operator create them",
            ));
        }

        let mut reported = Vec::new();
        for (need, api) in &self.needed {
            if !api.is_among(available) && !api.is_among(&reported) {
                problems.push(
                    Problem::new(
                        format!("{csv_name} {need} {api}, which the cluster does not serve"),
                        help_for_missing_api(*need, api),
                    )
                    .reason(Reason::RequirementsNotMet),
                );
                reported.push(api.clone());
            }
        }
        problems
    }
}

fn help_for_missing_api(need: Need, api: &ApiKind) -> String {
    if need == Need::OwnsCrd {
        return "add a CRD that serves this version to the bundle".into();
    }
    match api.group.as_str() {
        "" | "apiextensions.k8s.io" | "policy" | "scheduling.k8s.io" => {
            "use a version of the API that this Kubernetes has".into()
        }
        group => format!(
            "first install what provides {group}, add its bundle as a source, or pass \
             --with-dependencies and --catalog"
        ),
    }
}

/// Like OLM, this ignores a vendor's suffix on the server's version.
pub fn check_min_kube_version(csv: &Csv, server_version: &str) -> Option<Problem> {
    let name = csv.name();
    let minimum = &csv.spec.min_kube_version;
    if minimum.is_empty() {
        return None;
    }
    let Ok(required) = Version::parse(minimum.trim_start_matches('v')) else {
        return Some(Problem::new(
            format!("{name} has the minKubeVersion {minimum}, which OLM cannot read"),
            "give three numbers, such as 1.28.0",
        ));
    };

    let numbers = server_version.trim_start_matches('v').split(['-', '+']).next()?;
    if required.cmp_precedence(&Version::parse(numbers).ok()?).is_le() {
        return None;
    }
    Some(
        Problem::new(
            format!(
                "{name} has the minKubeVersion {minimum}, and the cluster runs {server_version}"
            ),
            "upgrade the cluster, or choose an older bundle",
        )
        .reason(Reason::RequirementsNotMet),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_suffix_does_not_make_a_cluster_older() {
        let refuses = |minimum: &str, server| {
            let mut csv = Csv::default();
            csv.spec.min_kube_version = minimum.into();
            check_min_kube_version(&csv, server).is_some()
        };
        assert!(!refuses("1.30.0", "v1.30.0-eks-1"));
        assert!(!refuses("v1.9.0", "v1.30.2+k3s1"));
        assert!(refuses("1.30.3", "v1.30.2+k3s1"));
        assert!(refuses("1.20", "v1.30.2"));
    }
}
