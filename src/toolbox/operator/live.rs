//! An object that exists, of any kind.

use std::fmt::{self, Display};

use crate::k8s::{Kind, Metadata, Object, Resource};
use crate::olm::Step;
use crate::olm::labels::{INSTALLED_ALONGSIDE, OWNER, OWNER_KIND, OWNER_NAMESPACE};
use crate::text::printable;

pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// It displays as `kind/name`.
#[derive(Clone, Debug)]
pub struct Live {
    pub kind: Kind,
    pub object: Object,
}

impl Live {
    pub fn new(kind: Kind, metadata: &Metadata) -> Self {
        Self { kind, object: Object { metadata: metadata.clone(), spec: (), status: () } }
    }

    pub fn all<K: Resource + kube::Resource>(objects: &[&K]) -> Vec<Self> {
        objects.iter().map(|it| Self::new(K::KIND, &Metadata::of(it.meta()))).collect()
    }

    pub fn step(&self) -> Step {
        Step::new(&self.kind, self.object.name())
    }

    /// The object of `kind` in `namespace` that OLM made it for.
    pub fn labelled_owner(&self, kind: &Kind, namespace: &str) -> Option<&str> {
        let [its_kind, its_namespace, name] =
            [OWNER_KIND, OWNER_NAMESPACE, OWNER].map(|key| self.object.label(key));
        (its_kind == kind.name && its_namespace == namespace).then_some(name)
    }

    /// For a CRD: the namespace and the name of each CSV whose plan has written it.
    pub fn installed_alongside(&self) -> Vec<(&str, &str)> {
        let mut csvs = Vec::new();
        for (key, value) in &self.object.metadata.annotations {
            if key.starts_with(INSTALLED_ALONGSIDE)
                && let Some((namespace, name)) = value.split_once('/')
            {
                // A later part of a split bundle stands for its CSV.
                let part = name.rsplit_once("-part-");
                let part = part.filter(|(_, number)| number.parse::<u32>().is_ok());
                csvs.push((namespace, part.map_or(name, |(csv, _)| csv)));
            }
        }
        csvs
    }

    /// Empty unless Helm manages it.
    pub fn helm_release(&self) -> &str {
        self.object.annotation(HELM_RELEASE)
    }

    /// The CSVs among its owners. An OperatorCondition bears the name of its CSV.
    pub fn owning_csvs(&self) -> impl Iterator<Item = &str> {
        let kinds = [Kind::CSV, Kind::OPERATOR_CONDITION];
        let owners = self.object.metadata.owner_references.iter();
        owners.filter(move |it| kinds.iter().any(|kind| kind.name == it.kind)).map(|it| &*it.name)
    }
}

impl Display for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.with_name(&printable(self.object.name())))
    }
}
