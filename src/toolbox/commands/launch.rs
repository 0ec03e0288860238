//! `launch`: unpacks bundle images in Kubernetes Jobs.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::Toleration;

use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ObjectFormat;
use crate::cli::context::Context;
use crate::cli::dependency_args::DependencyArgs;
use crate::cli::failures::all_or_worst;
use crate::cli::lint_args::LintArgs;
use crate::cli::log::LogFormat;
use crate::cli::metadata_args::MetadataArgs;
use crate::cli::pack_args::PackArgs;
use crate::cli::progress::Progress;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::{ErrorKind, Result};
use crate::k8s::ExtraMetadata;
use crate::names;
use crate::source::Source;
use crate::toolbox::commands::resolver_args::for_resolving;
use crate::toolbox::launch::{
    JobOptions, Launch, LaunchOptions, ProxyFlags, PullMethod, Report, Summary,
};
use crate::toolbox::subscription_config::SubscriptionConfig;

const EXAMPLES: &str = "\
Examples:
  # Unpack two bundles for a plan, and wait for both
  bundle-unpacker launch quay.io/example/a:v1 quay.io/example/b:v2 -n operators \\
      --install-plan install-x7k2p --unpacker-image registry.example.com/bundle-unpacker:v1

  # Print the objects, with no cluster
  bundle-unpacker launch quay.io/example/a:v1 --dry-run -o yaml --install-plan install-x7k2p \\
      --install-plan-uid \"$PLAN_UID\" --unpacker-image registry.example.com/bundle-unpacker:v1";

/// Unpack bundle images in Kubernetes Jobs that an InstallPlan owns
///
/// Each image gets a Job and a narrow Role, and the Job writes the bundle to a ConfigMap.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES, mut_arg("allow", for_resolving))]
pub struct Args {
    /// The bundle images, or packages [default: those that OLM has put in the plan's
    /// status.bundleLookups]
    #[arg(value_name = "IMAGE")]
    images: Vec<String>,

    /// The InstallPlan that owns the Jobs and the ConfigMaps
    #[arg(long, value_name = "NAME", value_parser = values::object_name, env = "BUNDLE_UNPACKER_INSTALL_PLAN")]
    install_plan: String,

    /// The plan's UID, for a dry run with no cluster or a caller that may not read the plan
    #[arg(long, value_name = "UID", value_parser = clap::builder::NonEmptyStringValueParser::new(), env = "BUNDLE_UNPACKER_INSTALL_PLAN_UID")]
    install_plan_uid: Option<String>,

    /// The image of bundle-unpacker that the Jobs run
    #[arg(long, value_name = "IMAGE", value_parser = parse_reference, env = "BUNDLE_UNPACKER_UNPACKER_IMAGE")]
    unpacker_image: String,

    /// How many Jobs to run at once
    #[arg(long, value_name = "N", default_value = "4", value_parser = parse_parallel)]
    parallel: NonZeroUsize,

    /// Start all the Jobs and return
    #[arg(long)]
    no_wait: bool,

    /// Stop waiting for a pod that has had no node, quota or image for this long; 0 for no limit
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::timeout)]
    pending_timeout: Duration,

    /// Run a Job even for a bundle that looks up to date
    #[arg(long)]
    refresh: bool,

    /// Print the objects, and create nothing
    #[arg(long)]
    dry_run: bool,

    /// Print what became of each image in this form; with --dry-run, the objects
    #[arg(short, long, value_name = "FORMAT", value_enum)]
    output: Option<ObjectFormat>,

    #[command(flatten)]
    dependencies: DependencyArgs,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    job: JobArgs,

    #[command(flatten)]
    metadata: MetadataArgs,

    #[command(flatten)]
    pack: PackArgs,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Jobs")]
struct JobArgs {
    /// Who pulls the bundle image
    #[arg(long, value_name = "WHO", value_enum, default_value_t = PullBy::Job)]
    pull_by: PullBy,

    /// The pods' resources, variables, volumes and more, in the form of a Subscription's
    /// spec.config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Run only on nodes with this label (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label, value_delimiter = ',')]
    node_selector: Vec<(String, String)>,

    /// Tolerate this taint, spelled as for kubectl taint (repeatable)
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]", value_parser = parse_toleration, value_delimiter = ',')]
    toleration: Vec<Toleration>,

    /// The pods' PriorityClass
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    priority_class: Option<String>,

    /// The time allowed for each Job, with all its attempts
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_lifetime)]
    job_timeout: Duration,

    /// How long a finished Job and its pod's log are kept
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_lifetime)]
    job_ttl: Duration,

    /// The Jobs' proxy for HTTPS, with any password that they need; empty for none [default:
    /// $HTTPS_PROXY]
    #[arg(long, value_name = "URL")]
    https_proxy: Option<String>,

    /// The Jobs' proxy for plain HTTP, with any password that they need; empty for none [default:
    /// $HTTP_PROXY]
    #[arg(long, value_name = "URL")]
    http_proxy: Option<String>,

    /// The hosts that the Jobs reach without a proxy [default: $NO_PROXY]
    #[arg(long, value_name = "HOSTS")]
    no_proxy: Option<String>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum PullBy {
    /// The Job's one container
    Job,
    /// The kubelet: as image-volume where that works, else as init-container
    Node,
    /// The kubelet, which mounts the image in the Job's container
    ImageVolume,
    /// The kubelet, and an init container with no token copies the files out of the image
    InitContainer,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut images = Vec::new();
        for text in &self.images {
            images.push(parse_image(text)?);
        }
        let mut options = self.launch_options(context.log_format)?;
        let (loader, connection) = context.loader(&self.pull, &self.cluster)?;
        // Without images we take those of the plan, whose dependencies OLM has resolved.
        if !images.is_empty() {
            options.images = self.dependencies.pin(&loader, images, &self.lint).await?;
        }

        let launch = Launch::prepare(options, &loader, &connection).await?;
        // The loader may hold large catalogs, which the wait does not need.
        drop(loader);
        if self.dry_run {
            return context.console.list(self.output.unwrap_or_default(), launch.manifests());
        }

        let progress = Progress::of_items("bundles", launch.images.len() as u64);
        context.console.prints_objects.set(self.output.is_some());
        let on_done = |report: &Report| {
            progress.advance(1);
            for line in report.lines() {
                context.console.result(line)?;
            }
            Ok(())
        };
        let reports = launch.run(&connection, &on_done).await?;
        drop(progress);
        if let Some(format) = self.output {
            context.console.object(format, &serde_json::to_value(Summary::of(&reports))?)?;
        }
        let results = reports.into_iter().map(|report| report.result).collect();
        all_or_worst(results, "bundle", |error| context.report_failure(error))?;
        Ok(())
    }

    /// The options have no images yet.
    fn launch_options(&self, log_format: LogFormat) -> Result<LaunchOptions> {
        let pull = self.pull.options();
        if pull.mirror_only && self.job.pull_by != PullBy::Job {
            return Err(ErrorKind::Usage
                .because("--mirror-only cannot be kept when the node pulls, by its own settings")
                .help("use --pull-by job, or drop the flag and block the source on the nodes"));
        }
        Ok(LaunchOptions {
            images: Vec::new(),
            install_plan: self.install_plan.clone(),
            install_plan_uid: self.install_plan_uid.clone(),
            namespace: self.cluster.namespace.clone(),
            extra_metadata: self.metadata.extra_metadata()?,
            job: self.job_options(log_format)?,
            try_image_volume: self.job.pull_by == PullBy::Node,
            pull,
            proxy_flags: ProxyFlags {
                https_proxy: self.job.https_proxy.clone(),
                http_proxy: self.job.http_proxy.clone(),
                no_proxy: self.job.no_proxy.clone(),
            },
            parallel: self.parallel,
            wait: !self.no_wait,
            pending_timeout: self.pending_timeout,
            refresh: self.refresh,
            dry_run: self.dry_run,
        })
    }

    fn job_options(&self, log_format: LogFormat) -> Result<JobOptions> {
        let job = &self.job;
        Ok(JobOptions {
            unpacker_image: self.unpacker_image.clone(),
            method: match job.pull_by {
                PullBy::Job => PullMethod::Registry,
                PullBy::ImageVolume => PullMethod::ImageVolume,
                PullBy::Node | PullBy::InitContainer => PullMethod::InitContainer,
            },
            pack: self.pack.options(),
            node_selector: job.node_selector.iter().cloned().collect(),
            tolerations: job.toleration.clone(),
            priority_class: job.priority_class.clone(),
            config: job.read_config()?,
            log_format,
            timeout: job.job_timeout,
            ttl: job.job_ttl,
        })
    }
}

impl JobArgs {
    fn read_config(&self) -> Result<SubscriptionConfig> {
        let Some(path) = &self.config else { return Ok(SubscriptionConfig::default()) };
        let config = SubscriptionConfig::read(path)?;
        let annotations = config.annotations.clone().unwrap_or_default();
        let checked = ExtraMetadata { annotations, ..ExtraMetadata::default() }.check();
        checked.map_err(|error| error.context("cannot use --config"))?;
        Ok(config)
    }
}

fn parse_image(text: &str) -> Result<Source> {
    let source = text.parse::<Source>()?;
    if source.reference().is_some() || source.request().is_some() {
        return Ok(source);
    }
    Err(ErrorKind::Usage
        .because(format!("{source} is not in a registry, so no Job can read it"))
        .help("push it, or write it from here with: bundle-unpacker unpack --install-plan"))
}

fn parse_reference(text: &str) -> Result<String, String> {
    let source = Source::image(text.trim_start_matches("docker://"));
    source.map(|source| source.to_string()).map_err(|error| error.message)
}

fn parse_parallel(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "give a number of 1 or more")
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    check_label(key, value)?;
    Ok((key.into(), value.into()))
}

/// The API server would refuse a wrong label only after we had deleted the Job that we replace.
fn check_label(key: &str, value: &str) -> Result<(), &'static str> {
    if names::is_label_key(key) && names::is_label_value(value) {
        return Ok(());
    }
    Err("a key or a value is at most 63 letters, digits, '-', '_' and '.'; \
        a key may begin with DOMAIN/")
}

/// Parses `KEY[=VALUE][:EFFECT]`.
fn parse_toleration(text: &str) -> Result<Toleration, &'static str> {
    let (taint, effect) = split_optional(text, ':');
    let (key, value) = split_optional(taint, '=');
    if !matches!(effect, None | Some("NoSchedule" | "PreferNoSchedule" | "NoExecute")) {
        return Err("the effect is NoSchedule, PreferNoSchedule or NoExecute");
    }
    if key.is_empty() {
        return Err("name the taint's key");
    }
    check_label(key, value.unwrap_or_default())?;

    let operator = if value.is_some() { "Equal" } else { "Exists" };
    Ok(Toleration {
        key: Some(key.into()),
        operator: Some(operator.into()),
        value: value.map(str::to_owned),
        effect: effect.map(str::to_owned),
        toleration_seconds: None,
    })
}

fn split_optional(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

/// Kubernetes counts a Job's deadline and TTL in whole seconds, and the TTL in 32 bits.
fn parse_lifetime(text: &str) -> Result<Duration, &'static str> {
    match humantime::parse_duration(text) {
        Ok(time) if i32::try_from(time.as_secs()).is_ok_and(|seconds| seconds > 0) => Ok(time),
        _ => Err("give a time such as 90s or 1h"),
    }
}
