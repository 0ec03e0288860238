//! One launch: any number of bundles for one InstallPlan.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::launcher::Launcher;
use super::logins::Logins;
use super::network_policy;
use super::options::{JobOptions, PullMethod};
use super::places::Places;
use super::plan::{self, Plan};
use super::proxies::{JobProxies, ProxyFlags};
use super::pull_config::PullConfig;
use super::signatures::Signatures;
use super::tags::Tags;
use super::template::Template;
use crate::cli::termination::Line;
use crate::cluster::{Cluster, Connection};
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Job, Kind, ObjectExt, merge};
use crate::net::Proxies;
use crate::oci::registry::PullOptions;
use crate::olm::InstallPlan;
use crate::source::{Loader, Source, mirror_sets};
use crate::store::Owner;

/// The fields are the command's flags.
pub struct LaunchOptions {
    /// With none, those that OLM has listed for the plan.
    pub images: Vec<Source>,
    pub install_plan: String,
    pub install_plan_uid: Option<String>,
    pub namespace: Option<String>,
    pub job: JobOptions,
    /// Whether to try an image volume before the method that `job` names.
    pub may_mount: bool,
    pub pull: PullOptions,
    pub proxy_flags: ProxyFlags,
    pub parallel: NonZeroUsize,
    /// How long a pod may be held up. `None` returns once the Jobs exist.
    pub patience: Option<Duration>,
    pub refresh: bool,
    pub dry_run: bool,
}

/// Takes each image's results as they come.
type Ended<'a> = &'a dyn Fn(&[Line]) -> Result<()>;

pub struct Launch {
    pub images: Vec<Source>,
    options: LaunchOptions,
    template: Template,
    /// The one to try first.
    method: PullMethod,
}

impl Launch {
    /// Writes nothing. A dry run that is given the images and the plan's UID needs no cluster.
    pub async fn prepare(
        options: LaunchOptions,
        loader: &Loader,
        connection: &Connection,
    ) -> Result<Self> {
        let (name, images) = (options.install_plan.clone(), options.images.clone());
        let uid = options.install_plan_uid.clone().filter(|_| !images.is_empty());
        let cluster =
            if options.dry_run && uid.is_some() { None } else { Some(connection.open().await?) };
        let (owner, images) = match uid {
            Some(uid) => (Owner { name, uid }, images),
            None => {
                let plan = Owner::find_plan(connection.open().await?, &name).await?;
                (Owner::of(&plan), if images.is_empty() { images_of(&plan)? } else { images })
            }
        };
        let namespace = cluster.map(|it| it.namespace.clone()).or(options.namespace.clone());
        let (plan, method) = (Plan { owner, namespace }, options.job.method);
        let (mut sets, mut pull_config) = (Vec::new(), PullConfig::default());
        // A node has CA certificates, mirrors and proxies of its own.
        if method == PullMethod::Registry {
            // They are read with the user's rights, so that the Jobs need none for the whole cluster.
            sets = mirror_sets(&options.pull, connection).await?;
            let proxies = JobProxies::choose(&options.proxy_flags, &Proxies::from_env())?;
            pull_config = PullConfig::gather(&plan, &options.pull, &loader.rules, &sets, proxies)?;
        }
        let may_read_plan = match (cluster, &options.install_plan_uid) {
            (Some(cluster), Some(_)) => plan::is_readable(cluster, &plan.owner.name).await?,
            _ => true,
        };
        let images = Source::distinct(images);
        let places = Places::read(&options.pull, &sets)?;
        // An image that is blocked gets no Job, whoever would pull it.
        for image in &images {
            places.of(image)?;
        }
        let template = Template {
            signatures: Signatures::check(loader, &images, method).await?,
            logins: Logins::gather(&plan, &images, &options.job, &options.pull, &places)?,
            pull_config,
            may_read_plan,
            plan,
            options: options.job.clone(),
            cluster_assigns_users: false,
            labels_pod_as_managed: true,
        };
        let mut launch = Self { images, options, template, method };
        match (cluster, method) {
            (Some(cluster), PullMethod::InitContainer) => launch.adapt_to(cluster).await?,
            (Some(cluster), PullMethod::Registry) => {
                // Whoever may not read the policies gets the usual labels.
                let policies = ErrorKind::Refused.tolerated(cluster.old_api().list().await)?;
                launch.template.labels_pod_as_managed =
                    network_policy::may_be_managed(&policies.unwrap_or_default())?;
            }
            _ => {}
        }
        Ok(launch)
    }

    async fn adapt_to(&mut self, cluster: &Cluster) -> Result<()> {
        // Every user may discover this API, which only OpenShift has.
        let openshift = cluster.read_path("/apis/security.openshift.io").await?;
        self.template.cluster_assigns_users = !openshift.is_null();
        let Some(image) = self.images.first().filter(|_| self.options.may_mount) else {
            return Ok(());
        };
        // An API server without image volumes drops the field, or refuses what is then left.
        let mut probe = self.template.job(image, PullMethod::ImageVolume, None).json;
        merge(&mut probe, json!({"metadata": {"name": null, "generateName": "probe-"}}));
        let answer = cluster.old_api::<Job>().dry_run(true).create_unnamed(&probe).await;
        if answer.is_ok_and(|job| job.mounted_image().is_some()) {
            self.method = PullMethod::ImageVolume;
        }
        Ok(())
    }

    /// All that a first run would create, but for the Secrets.
    pub fn manifests(&self) -> Vec<Value> {
        let config = &self.template.pull_config;
        let of_proxies = config.secrets.iter().map(|secret| &secret.name);
        for name in self.template.logins.names_of_copies().chain(of_proxies) {
            tracing::warn!("secret/{name} is not printed, since it holds credentials");
        }
        let mut manifests = Vec::from_iter(config.configmap.clone());
        for image in &self.images {
            manifests.extend(self.template.access(image, false));
            manifests.push(self.template.job(image, self.method, None));
        }
        manifests.into_iter().map(|manifest| manifest.json).collect()
    }

    /// Gives the endings in the order of the images.
    pub async fn run(&self, connection: &Connection, ended: Ended<'_>) -> Result<Vec<Result<()>>> {
        let (cluster, Self { options, template, .. }) = (connection.open().await?, self);
        if let Some(uid) = options.install_plan_uid.clone() {
            Owner { name: options.install_plan.clone(), uid }.confirm(cluster).await?;
        }
        self.write_pull_config(cluster).await?;
        let launcher = &Launcher {
            cluster,
            template,
            tags: Tags::new(&self.images, options.pull.clone(), connection.clone()),
            patience: options.patience,
            refresh: options.refresh,
            method: self.method.into(),
            last_ending: Instant::now().into(),
        };
        let launch = |(index, image): (usize, _)| async move {
            let lines =
                launcher.launch(image).await.inspect_err(|_| tracing::info!("{image}: failed"));
            let told = ended(lines.as_deref().unwrap_or_default());
            (index, lines.and(told).map_err(|error| naming(image, error)))
        };
        let launches = stream::iter(self.images.iter().enumerate()).map(launch);
        let endings: BTreeMap<_, _> =
            launches.buffer_unordered(options.parallel.get()).collect().await;
        let endings: Vec<_> = endings.into_values().collect();
        template.plan.record(cluster, options.patience.is_some(), &endings).await;
        Ok(endings)
    }

    async fn write_pull_config(&self, cluster: &Cluster) -> Result<()> {
        let Template { plan, pull_config, logins, .. } = &self.template;
        for secret in logins.copies(plan, cluster).await?.iter().chain(&pull_config.secrets) {
            cluster.apply(secret).await?;
        }
        // Like the kubelet, a Job goes on without a missing Secret, and says so only in its log.
        for name in &logins.existing {
            if let Ok(None) = cluster.metadata(Kind::SECRET).get(name).await {
                let help =
                    "check --pull-secret; one in another namespace is written NAMESPACE/NAME";
                tracing::warn!(help, "secret/{name} does not exist in {}", cluster.namespace);
            }
        }
        if let Some(configmap) = &pull_config.configmap {
            cluster.apply(configmap).await?;
        }
        Ok(())
    }
}

fn images_of(plan: &InstallPlan) -> Result<Vec<Source>> {
    let mut paths = plan.status.bundle_lookups.iter().filter(|it| !it.path.is_empty()).peekable();
    if paths.peek().is_none() {
        let what = format!("installplan/{} has no status.bundleLookups", plan.name());
        let help = "name the bundle images on the command line";
        return Err(ErrorKind::Usage.because(what).help(help));
    }
    paths.map(|lookup| Source::image(&lookup.path)).collect()
}

/// Most of what a pod says names its image already.
fn naming(image: &Source, error: Error) -> Error {
    if error.message.contains(&image.to_string()) { error } else { error.context(image) }
}
