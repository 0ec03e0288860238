//! The list of what was installed for a package, kept in a ConfigMap.
//!
//! OLM gives no owner to a bundle's own RBAC objects or to anything cluster-scoped, and forgets a
//! plan's steps with the plan. An object is listed before it is made and until it is gone, so an
//! interrupted run never loses track of one.

use serde_json::{Value, json};

use super::marks;
use super::steps::Step;
use crate::cluster::{Change, Cluster, Kind};
use crate::error::{ErrorKind, Result};
use crate::json::{Fields, put};
use crate::names;

const KEY: &str = "objects.json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub namespace: String,
    pub package: String,
    pub objects: Vec<Step>,
}

impl Record {
    /// Empty for a package that we have not installed.
    pub async fn read(cluster: &Cluster, package: &str) -> Result<Self> {
        let (namespace, package) = (cluster.namespace.clone(), package.to_owned());
        let empty = Self { namespace, package, objects: Vec::new() };
        let stored = cluster.objects::<Value>(Kind::CONFIG_MAP).get(&empty.name()).await?;
        stored.as_ref().map_or(Ok(empty), Self::parse)
    }

    /// The records of all other installs, in any namespace.
    pub async fn others(&self, cluster: &Cluster) -> Result<Vec<Self>> {
        let all = cluster.objects_in(Kind::CONFIG_MAP, None).labelled(marks::RECORD).list().await?;
        // A damaged record in somebody else's namespace must not stop us.
        let all = all.iter().filter_map(|stored| Self::parse(stored).ok());
        Ok(all.filter(|it| it.namespace != self.namespace || it.package != self.package).collect())
    }

    fn parse(stored: &Value) -> Result<Self> {
        let (name, namespace) = (stored.name(), stored.namespace());
        let objects =
            serde_json::from_str(stored.text(&format!("/data/{KEY}"))).map_err(|error| {
                ErrorKind::Refused
                    .because(format!("configmap/{name} in {namespace} is damaged: {error}"))
                    .help("delete it, and install again")
            })?;
        let package = stored.annotation(marks::PACKAGE).to_owned();
        Ok(Self { namespace: namespace.to_owned(), package, objects })
    }

    pub fn name(&self) -> String {
        names::generated(&format!("installed-{}", self.package), &self.package)
    }

    pub fn lists(&self, object: &Step) -> bool {
        self.objects.iter().any(|listed| listed.is_same_object(object))
    }

    /// Whether this record lists an object of `kind` that is seen from `namespace`.
    pub fn claims(&self, object: &Step, kind: &Kind, namespace: &str) -> bool {
        (!kind.namespaced || self.namespace == namespace) && self.lists(object)
    }

    pub fn add(&mut self, object: Step) {
        self.objects.retain(|listed| !listed.is_same_object(&object));
        self.objects.push(object);
        self.objects.sort();
    }

    pub fn names_of(&self, kind: &Kind) -> Vec<&str> {
        self.objects.iter().filter(|it| it.is(kind)).map(|it| it.name.as_str()).collect()
    }

    pub fn manifest(&self) -> Result<Value> {
        let body = json!({
            "metadata": {
                "labels": {marks::RECORD: "true"},
                "annotations": {marks::PACKAGE: self.package},
            },
            "data": {KEY: serde_json::to_string(&self.objects)?},
        });
        Ok(marks::object(&Kind::CONFIG_MAP, &self.namespace, &self.name(), body))
    }

    pub async fn write(&self, cluster: &Cluster) -> Result<Change> {
        write_data(cluster, Kind::CONFIG_MAP, &self.manifest()?).await
    }
}

/// Creates a ConfigMap or a Secret, or brings its `data` up to date.
pub async fn write_data(cluster: &Cluster, kind: Kind, wanted: &Value) -> Result<Change> {
    let decide = |stored: Option<&Value>| {
        Ok(match stored {
            None => Some(wanted.clone()),
            Some(stored) if stored.get("data") == wanted.get("data") => None,
            Some(stored) => {
                let mut changed = stored.clone();
                put(&mut changed, &["data"], wanted.get("data").cloned());
                Some(changed)
            }
        })
    };
    Ok(cluster.objects(kind).reconcile(wanted.name(), decide).await?.0)
}
