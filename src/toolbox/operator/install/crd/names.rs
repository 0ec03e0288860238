//! Finds CRDs whose names are taken. The API server stores such a CRD, but never serves it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use serde::Deserialize;

use crate::reason::Reason;
use crate::toolbox::operator::problem::Problem;

/// The names of the served resources, by API group.
pub type ServedNames = BTreeMap<String, Vec<CrdNames>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CrdNames {
    pub kind: String,
    pub plural: String,
    singular: String,
    short_names: Vec<String>,
}

impl From<APIResource> for CrdNames {
    fn from(resource: APIResource) -> Self {
        Self {
            kind: resource.kind,
            plural: resource.name,
            singular: resource.singular_name,
            short_names: resource.short_names.unwrap_or_default(),
        }
    }
}

impl CrdNames {
    fn common_name(&self, other: &Self) -> Option<String> {
        let other_names = other.all();
        self.all().into_iter().find(|name| !name.is_empty() && other_names.contains(name))
    }

    fn all(&self) -> Vec<String> {
        let singular =
            if self.singular.is_empty() { self.kind.to_lowercase() } else { self.singular.clone() };
        let mut names =
            vec![self.kind.clone(), format!("{}List", self.kind), self.plural.clone(), singular];
        names.extend(self.short_names.iter().cloned());
        names
    }
}

/// `new_crds` holds the API group and the names of each CRD that is to be installed.
pub fn name_conflicts(served: &ServedNames, new_crds: &[&(String, CrdNames)]) -> Vec<Problem> {
    // A CRD that is replaced gives up its present names.
    let mut taken = served.clone();
    for (group, names) in new_crds {
        taken.entry(group.clone()).or_default().retain(|other| other.plural != names.plural);
    }

    let mut problems = Vec::new();
    for (group, names) in new_crds {
        let taken_in_group = taken.entry(group.clone()).or_default();
        for other in taken_in_group.iter() {
            if other.plural != names.plural
                && let Some(name) = names.common_name(other)
            {
                problems.push(
                    Problem::new(
                        format!(
                            "the CRD {}.{group} has the name {name}, like {}.{group}",
                            names.plural, other.plural
                        ),
                        "change its spec.names, or the API server will not serve it",
                    )
                    .reason(Reason::OperatorConflict),
                );
                break;
            }
        }
        taken_in_group.push(names.clone());
    }
    problems
}
