//! Where `unpack` puts its bundles: in the cluster, in a directory, on standard output, or in
//! several of those.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::args::Args;
use crate::bundle::Bundle;
use crate::cli::context::Context;
use crate::cli::termination::Line;
use crate::cluster::Connection;
use crate::error::Result;
use crate::k8s::ExtraMetadata;
use crate::pack::Packed;
use crate::source::Source;
use crate::store::target::Target;
use crate::store::{Owner, Store, directory};
use crate::text::count;

/// How many ConfigMaps are read ahead. Each read takes a connection, and its reply stays in memory.
const READ_AHEAD: usize = 16;

/// A bundle that is valid and fits.
pub struct Prepared {
    /// The bundle is kept only if it is the only one, to bound memory.
    pub bundle: Option<Arc<Bundle>>,
    /// `None` if only a directory is wanted.
    pub packed: Option<Packed>,
}

pub struct Destination<'a> {
    pub args: &'a Args,
    pub sources: &'a [Source],
    pub extra_metadata: ExtraMetadata,
    pub connection: Connection,
    pub context: &'a Context,
}

/// A destination that is ready for writing.
pub struct OpenDestination<'a> {
    destination: &'a Destination<'a>,
    owner: Option<OwnerReference>,
    /// `None` if nothing is to be written to the cluster.
    store: Option<Store>,
}

impl Destination<'_> {
    pub async fn open(&self) -> Result<OpenDestination<'_>> {
        let (plan, store) = tokio::join!(self.find_plan(), self.open_store());
        // If both have failed, the plan's error says more.
        let owner = plan?.map(|plan| plan.reference());
        let store = match (store?, &owner) {
            (Some(store), Some(owner)) => Some(store.owner(owner.clone())),
            (store, _) => store,
        };
        Ok(OpenDestination { destination: self, owner, store })
    }

    /// The directory is written last, so its refusal must be found before any write to the cluster.
    pub fn check_directory(&self, bundle: &Bundle) -> Result<()> {
        if let Some(path) = &self.args.output_dir
            && self.args.writes_to_cluster()
        {
            let options = directory::Options { force: self.args.force, dry_run: true };
            directory::bundle::write(bundle, path, options)?;
        }
        Ok(())
    }

    async fn find_plan(&self) -> Result<Option<Owner>> {
        let Some(name) = &self.args.install_plan else { return Ok(None) };
        let Some(uid) = &self.args.install_plan_uid else {
            let plan = Owner::find_plan(self.connection.open().await?, name).await?;
            return Ok(Some(Owner::of(&plan)));
        };
        let owner = Owner { name: name.clone(), uid: uid.clone() };
        if self.args.writes_to_cluster() {
            owner.confirm(self.connection.open().await?).await?;
        }
        Ok(Some(owner))
    }

    async fn open_store(&self) -> Result<Option<Store>> {
        if !self.args.writes_to_cluster() {
            return Ok(None);
        }
        let cluster = self.connection.open().await?.clone();
        let store = Store::in_cluster(cluster)
            .force(self.args.force)
            .dry_run(self.args.dry_run)
            .extra_metadata(self.extra_metadata.clone());
        let names: Vec<String> = self.configmap_names().take(READ_AHEAD).collect();
        try_join_all(names.iter().map(|name| store.read_ahead(name))).await?;
        Ok(Some(store))
    }

    /// The name of each source's ConfigMap.
    fn configmap_names(&self) -> impl Iterator<Item = String> {
        self.sources.iter().map(|source| match &self.args.configmap {
            Some(name) => name.clone(),
            None => source.configmap_name(self.args.install_plan.as_deref()),
        })
    }
}

impl OpenDestination<'_> {
    /// `bundles` has one entry for each source.
    pub async fn write(&self, bundles: &[Prepared]) -> Result<()> {
        let Destination { args, context, .. } = self.destination;
        let mut named = Vec::new();
        for (name, prepared) in self.destination.configmap_names().zip(bundles) {
            if let Some(packed) = &prepared.packed {
                named.push((name, packed));
            }
        }

        let mut namespace = args.cluster.namespace.as_deref();
        if let Some(store) = &self.store {
            namespace = Some(store.namespace());
            self.write_configmaps(store, &named).await?;
        }
        if let Some(path) = &args.output_dir
            && let [Prepared { bundle: Some(bundle), .. }] = bundles
        {
            self.write_directory(bundle, path)?;
        }
        if let Some(format) = args.object_format() {
            let configmaps = named
                .iter()
                .flat_map(|(name, packed)| self.target(name).configmaps(packed, namespace));
            context.console.objects(format, configmaps)?;
        }
        Ok(())
    }

    fn target(&self, name: &str) -> Target {
        Target {
            name: name.to_owned(),
            owner: self.owner.clone(),
            extra_metadata: self.destination.extra_metadata.clone(),
            ..Target::default()
        }
    }

    async fn write_configmaps(&self, store: &Store, named: &[(String, &Packed)]) -> Result<()> {
        // The later bundles are checked before the first is written, so that a refusal leaves
        // nothing written. `Store::write` checks the first one itself.
        for (name, packed) in named.iter().skip(1) {
            store.check(name, packed).await?;
        }
        for (name, packed) in named {
            for stored in store.write(name, packed).await? {
                self.report(Line::Stored(stored))?;
            }
        }
        Ok(())
    }

    fn write_directory(&self, bundle: &Bundle, path: &Path) -> Result<()> {
        let args = self.destination.args;
        let options = directory::Options { force: args.force, dry_run: args.dry_run };
        directory::bundle::write(bundle, path, options)?;
        // annotations.yaml is not among the entries.
        let files = count(bundle.entries.len() + 1, "file");
        self.report(Line::Text(format!("{files} written to {}", path.display())))
    }

    fn report(&self, mut result: Line) -> Result<()> {
        if self.destination.args.dry_run {
            result = Line::Text(format!("{result} (dry run)"));
        }
        self.destination.context.console.result(result)
    }
}
