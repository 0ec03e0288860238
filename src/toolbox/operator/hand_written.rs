//! Finds the package of an operator whose InstallPlan somebody wrote by hand.
//!
//! Such a plan seldom gives its CSV the properties that name the package. The ConfigMap that its
//! steps point at does name it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, PartialObjectMeta};

use super::installed::without_version;
use super::labels;
use crate::bundle::PACKAGE_KEY;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::names::is_dns_label;
use crate::olm::{Csv, InstallPlan, Properties};
use crate::toolbox::cluster::{get_if_exists, unless_forbidden};
use crate::toolbox::olm::BundleReference;

/// The package of each CSV that such a plan in one namespace creates.
#[derive(Debug, Default)]
pub struct HandWritten {
    pub packages_by_csv: BTreeMap<String, String>,
}

impl HandWritten {
    /// The `plans` have been through [`super::shares::split`].
    pub async fn read(cluster: &Cluster, plans: &[InstallPlan]) -> Result<Self> {
        let mut packages_by_csv = BTreeMap::new();
        for plan in plans {
            if !plan.annotation(labels::PACKAGE).is_empty() || plan.subscription().is_some() {
                continue;
            }
            for csv in plan.planned_csvs() {
                if let Some(reference) = plan.bundle_reference(csv)
                    && let Some(package) = read_package(cluster, &reference).await?
                {
                    packages_by_csv.insert(csv.to_owned(), package);
                }
            }
        }
        Ok(Self { packages_by_csv })
    }

    pub fn package_of(&self, csv_name: &str) -> Option<&str> {
        self.packages_by_csv.get(csv_name).map(String::as_str)
    }

    /// Whether `csv` names no package itself, and is of this one. Once its plan is gone, only the
    /// beginning of its name can tell.
    pub fn is_of_package(&self, csv: &Csv, package: &str) -> bool {
        csv.package().is_none()
            && self.package_of(csv.name()).unwrap_or(without_version(csv.name())) == package
    }
}

async fn read_package(cluster: &Cluster, reference: &BundleReference) -> Result<Option<String>> {
    if let Some(package) = Properties::parse(&reference.properties).package() {
        return Ok(Some(package));
    }
    if !is_dns_label(&reference.namespace) {
        return Ok(None);
    }
    let api: Api<PartialObjectMeta<ConfigMap>> = cluster.api_in(&reference.namespace);
    let Some(Some(configmap)) = unless_forbidden(get_if_exists(&api, &reference.name).await)?
    else {
        return Ok(None);
    };
    Ok(configmap.annotation_opt(PACKAGE_KEY).map(str::to_owned))
}
