//! One launch: any number of bundles for one InstallPlan.

use std::cell::Cell;
use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, PostParams};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::event::LaunchEvent;
use super::job_ext::JobExt;
use super::launcher::Launcher;
use super::locations::allowed_locations;
use super::logins::Logins;
use super::network_policy;
use super::options::{LaunchOptions, PullMethod};
use super::plan::Plan;
use super::proxies::JobProxies;
use super::pull_config::PullConfig;
use super::remarks::Remarks;
use super::report::Report;
use super::signatures::Signatures;
use super::status::ADMISSION_HELP;
use super::tags::TagResolver;
use super::template::Template;
use crate::cluster::{Cluster, Connection, list_all};
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::net::Proxies;
use crate::olm::InstallPlan;
use crate::reason::Reason;
use crate::source::{Loader, Source, mirror_sets};
use crate::store::owner::{Confirmation, Owner};

pub struct Launch {
    pub images: Vec<Source>,
    options: LaunchOptions,
    template: Template,
    /// The pull method to try first.
    method: PullMethod,
}

impl Launch {
    /// Works out the objects to create, and writes nothing. A dry run that is given the images and
    /// the plan's UID needs no cluster.
    pub async fn prepare(
        options: LaunchOptions,
        loader: &Loader,
        connection: &Connection,
    ) -> Result<Self> {
        let given_owner = given_owner(&options);
        let must_read_plan = given_owner.is_none() || options.images.is_empty();
        let needs_cluster = must_read_plan || !options.dry_run;
        let cluster = if needs_cluster { Some(connection.open().await?) } else { None };

        let (owner, images) = match &given_owner {
            Some(owner) if !must_read_plan => (owner.clone(), options.images.clone()),
            _ => read_plan(connection.open().await?, &options).await?,
        };
        let images = Source::distinct(images);
        let namespace = match cluster {
            Some(cluster) => Some(cluster.namespace.clone()),
            None => options.namespace.clone(),
        };
        let plan = Plan { owner, namespace, extra_metadata: options.extra_metadata.clone() };
        let built = build_template(plan.clone(), &images, &options, loader, connection).await;
        // An image that is blocked or not trusted fails here, and not in its Job.
        if let Err(error) = &built
            && error.kind != ErrorKind::Usage
            && !options.dry_run
        {
            LaunchEvent::of_failure(error).record(&plan, connection.open().await?).await;
        }
        let mut template = built?;

        for image in &images {
            template.check_volumes(image)?;
        }

        // A UID from the user needs checking, unless we have just read the same one from the plan.
        if let Some(given) = given_owner
            && !options.dry_run
            && (!must_read_plan || given.uid != template.plan.owner.uid)
        {
            let confirmation = given.confirm(connection.open().await?).await?;
            template.may_read_plan = matches!(confirmation, Confirmation::Exists);
        }

        let mut launch = Self { images, method: options.job.method, options, template };
        if let Some(cluster) = cluster {
            launch.adapt_to(cluster).await?;
        }
        Ok(launch)
    }

    async fn adapt_to(&mut self, cluster: &Cluster) -> Result<()> {
        match self.options.job.method {
            PullMethod::Registry => {
                // A user who may not list the policies gets the usual labels.
                let policies = match list_all(&cluster.api(), ListParams::default()).await {
                    Err(error) if error.is_forbidden() => Vec::new(),
                    listed => listed?,
                };
                self.template.labels_pod_as_managed = network_policy::allows_managed_label(
                    &policies,
                    self.template.other_pod_labels(),
                )?;
            }
            PullMethod::InitContainer => {
                self.template.cluster_assigns_users = is_openshift(cluster).await?;
                if self.options.try_image_volume && self.accepts_image_volumes(cluster).await {
                    self.method = PullMethod::ImageVolume;
                }
            }
            PullMethod::ImageVolume => {}
        }
        Ok(())
    }

    /// Asks with a dry run. An API server without image volumes drops the field, or refuses the
    /// volume that is then left without a source.
    async fn accepts_image_volumes(&self, cluster: &Cluster) -> bool {
        let Some(image) = self.images.first() else { return false };
        let mut probe = self.template.job(image, PullMethod::ImageVolume, None);
        probe.metadata.name = None;
        probe.metadata.generate_name = Some("probe-".into());

        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let created = cluster.api::<Job>().create(&dry_run, &probe).await;
        created.is_ok_and(|job| job.mounted_image().is_some())
    }

    /// Everything that a first run would create, except the Secrets.
    pub fn manifests(&self) -> Vec<Value> {
        let Template { pull_config, logins, .. } = &self.template;
        let proxy_secrets = pull_config.secrets.iter().map(ObjectExt::name);
        for name in logins.names_of_copies().chain(proxy_secrets) {
            tracing::warn!("secret/{name} is not printed, since it holds credentials");
        }

        let mut manifests = Vec::new();
        if let Some(configmap) = &pull_config.configmap {
            manifests.push(json!(configmap));
        }
        for image in &self.images {
            let rbac = self.template.rbac(image, false);
            manifests.push(json!(rbac.service_account));
            manifests.push(json!(rbac.role));
            manifests.push(json!(rbac.role_binding));
            manifests.push(json!(self.template.job(image, self.method, None)));
        }
        manifests
    }

    /// Returns a report for each image, in their order. `on_done` is called with each of them as
    /// soon as its image is done.
    pub async fn run(
        &self,
        connection: &Connection,
        on_done: &dyn Fn(&Report) -> Result<()>,
    ) -> Result<Vec<Report>> {
        let Self { images, options, template, method } = self;
        let cluster = connection.open().await?;
        if let Err(error) = self.write_shared_objects(cluster).await {
            LaunchEvent::of_failure(&error).record(&template.plan, cluster).await;
            return Err(with_admission_help(error));
        }

        let launcher = Launcher {
            cluster,
            options,
            template,
            tags: TagResolver::new(images, options.pull.clone(), connection.clone()),
            method: Cell::new(*method),
            last_finished: Cell::new(Instant::now()),
        };
        let reports_by_index: BTreeMap<usize, Report> = stream::iter(images.iter().enumerate())
            .map(async |(index, image)| (index, launch_and_report(&launcher, image, on_done).await))
            .buffer_unordered(options.parallel.get())
            .collect()
            .await;

        let reports: Vec<_> = reports_by_index.into_values().collect();
        LaunchEvent::of_reports(&reports, options.wait).record(&template.plan, cluster).await;
        Ok(reports)
    }

    /// Writes the Secrets and the ConfigMap that the Jobs refer to.
    async fn write_shared_objects(&self, cluster: &Cluster) -> Result<()> {
        let Template { plan, pull_config, logins, .. } = &self.template;
        for secret in logins.copies(plan, cluster).await?.iter().chain(&pull_config.secrets) {
            cluster.create_or_update(secret).await?;
        }
        // Like the kubelet, a Job goes on without a missing Secret, and says so only in its log.
        for name in &logins.existing {
            if let Ok(None) = cluster.api::<Secret>().get_metadata_opt(name).await {
                let help =
                    "check --pull-secret; one in another namespace is written NAMESPACE/NAME";
                tracing::warn!(help, "secret/{name} does not exist in {}", cluster.namespace);
            }
        }
        if let Some(configmap) = &pull_config.configmap {
            cluster.create_or_update(configmap).await?;
        }
        Ok(())
    }
}

/// The plan as the flags describe it, if they give its UID.
fn given_owner(options: &LaunchOptions) -> Option<Owner> {
    Some(Owner { name: options.install_plan.clone(), uid: options.install_plan_uid.clone()? })
}

/// Returns the plan and the images to unpack, which are the plan's unless the user named some.
async fn read_plan(cluster: &Cluster, options: &LaunchOptions) -> Result<(Owner, Vec<Source>)> {
    let plan = Owner::find_plan(cluster, &options.install_plan).await?;
    let images = if options.images.is_empty() { images_of(&plan)? } else { options.images.clone() };
    Ok((Owner::of(&plan), images))
}

fn images_of(plan: &InstallPlan) -> Result<Vec<Source>> {
    let mut images = Vec::new();
    for lookup in &plan.status.bundle_lookups {
        if !lookup.path.is_empty() {
            images.push(Source::image(&lookup.path)?);
        }
    }
    if images.is_empty() {
        return Err(ErrorKind::Usage
            .because(format!("installplan/{} has no status.bundleLookups", plan.name()))
            .help("name the bundle images on the command line"));
    }
    Ok(images)
}

/// The template for a usual cluster, which [`Launch::adapt_to`] then adjusts.
async fn build_template(
    plan: Plan,
    images: &[Source],
    options: &LaunchOptions,
    loader: &Loader,
    connection: &Connection,
) -> Result<Template> {
    let LaunchOptions { job, pull, .. } = options;
    let mut sets = Vec::new();
    let mut pull_config = PullConfig::default();
    // A node that pulls has CA certificates, mirrors and proxies of its own.
    if job.method == PullMethod::Registry {
        // We read the sets with the user's rights, so that the Jobs need no cluster-wide ones.
        sets = mirror_sets::gather(pull, connection).await?;
        let proxies = JobProxies::choose(&options.proxy_flags, &Proxies::from_env())?;
        pull_config = PullConfig::gather(&plan, &loader.settings, &loader.rules, &sets, proxies)?;
    }

    // An image that is blocked gets no Job, whoever would pull it.
    let mirrors = loader.settings.mirrors(&sets)?;
    for image in images {
        allowed_locations(&mirrors, image)?;
    }

    Ok(Template {
        signatures: Signatures::check(loader, images, job.method).await?,
        logins: Logins::gather(&plan, images, job, &loader.settings, &mirrors)?,
        pull_config,
        plan,
        options: job.clone(),
        may_read_plan: true,
        cluster_assigns_users: false,
        labels_pod_as_managed: true,
    })
}

/// Only OpenShift has this API group, and every user may discover it.
async fn is_openshift(cluster: &Cluster) -> Result<bool> {
    let mut request = http::Request::new(Vec::new());
    *request.uri_mut() = http::Uri::from_static("/apis/security.openshift.io");
    match cluster.client().request_text(request).await.map_err(Error::from) {
        Ok(_) => Ok(true),
        Err(error) if error.status_code() == Some(404) => Ok(false),
        Err(error) => Err(error),
    }
}

async fn launch_and_report(
    launcher: &Launcher<'_>,
    image: &Source,
    on_done: &dyn Fn(&Report) -> Result<()>,
) -> Report {
    let mut remarks = Remarks::default();
    let result = launcher.launch(image, &mut remarks).await.map_err(|error| {
        tracing::info!("{image}: failed");
        with_image_name(image, launcher.options.job.method, with_admission_help(error))
    });
    remarks.log_warnings(image);

    let mut report = Report { image: image.to_string(), result, remarks };
    if let Err(error) = on_done(&report) {
        report.result = Err(error);
    }
    report
}

/// A pod that pulls an image names it when it cannot get it, or finds it invalid.
fn with_image_name(image: &Source, method: PullMethod, error: Error) -> Error {
    match (method, error.kind) {
        (PullMethod::Registry, ErrorKind::Unavailable | ErrorKind::Invalid) => error,
        _ => error.context(image),
    }
}

fn with_admission_help(error: Error) -> Error {
    if error.reason == Reason::AdmissionDenied && error.help.is_none() {
        return error.help(ADMISSION_HELP);
    }
    error
}
