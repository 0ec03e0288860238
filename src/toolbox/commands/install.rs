//! The `install` command.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::outcomes::Outcomes;
use super::settings_args::SettingsArgs;
use crate::bundle::Code;
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ObjectFormat;
use crate::cli::context::Context;
use crate::cli::dependency_args::DependencyArgs;
use crate::cli::lint_args::LintArgs;
use crate::cli::metadata_args::MetadataArgs;
use crate::cli::pack_args::EncodingArgs;
use crate::cli::pull_args::{PullArgs, SIGNATURE_POLICY, VERIFY_KEY};
use crate::error::Result;
use crate::k8s::{Change, Json};
use crate::oci::signature::{PolicySubject, SignatureRules};
use crate::olm::InstallPlan;
use crate::pack::PackOptions;
use crate::source::{Fetcher, Source, packages};
use crate::toolbox::olm::{InstallMode, parse_selector};
use crate::toolbox::operator::{self, InstallOptions, Installer};

/// Have OLM install or upgrade operators from their bundles, with no CatalogSource
///
/// It puts every object through a server-side dry run first, then writes an InstallPlan and waits
/// until the operator runs.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(required_unless_present = "install_plan", value_name = "SOURCE", help = crate::cli::values::SOURCE_HELP)]
    sources: Vec<String>,

    /// Write the steps into this InstallPlan; with no source, install the bundles that it owns
    #[arg(long, value_name = "NAME", value_parser = crate::cli::values::object_name)]
    install_plan: Option<String>,

    /// What a new OperatorGroup selects: AllNamespaces, OwnNamespace, SingleNamespace=NS or
    /// MultiNamespace=A,B [default: AllNamespaces if it is supported, else OwnNamespace]
    #[arg(long, value_name = "MODE")]
    install_mode: Option<InstallMode>,

    /// Have a new OperatorGroup select the namespaces with these labels
    #[arg(long, value_name = "SELECTOR", conflicts_with = "install_mode", value_parser = parse_selector)]
    #[arg(hide_short_help = true)]
    namespace_selector: Option<LabelSelector>,

    /// Create the namespace if it is missing
    #[arg(long)]
    create_namespace: bool,

    /// Allow an older version to replace a newer one
    #[arg(long)]
    allow_downgrade: bool,

    /// Take the operator over from a Subscription or another tool, and overwrite others' objects and
    /// edits to its CSV
    #[arg(long)]
    take_ownership: bool,

    /// Return once OLM has the plan, or the changed CSV
    #[arg(long)]
    no_wait: bool,

    /// Make every check, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Print a report, or a dry run's objects
    ///
    /// The report has each object with its change, and what `verify` finds. A dry run's objects are
    /// for reading: `render` prints objects to apply.
    #[arg(short, long, value_name = "FORMAT", value_enum)]
    output: Option<ObjectFormat>,

    #[command(flatten)]
    settings: SettingsArgs,

    #[command(flatten)]
    dependencies: DependencyArgs,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    encoding: EncodingArgs,

    #[command(flatten)]
    metadata: MetadataArgs,
}

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker install ./bundle -n demo --create-namespace
  bundle-unpacker install quay.io/example/bundle:v2 -n demo --install-mode OwnNamespace
  bundle-unpacker install package:etcd -n demo --catalog ./catalog --with-dependencies
  bundle-unpacker install --install-plan install-x7k2p -n demo";

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let extra_metadata = self.metadata.extra_metadata()?;
        let settings = self.settings.read()?;
        let (loader, connection) = context.loader(&self.pull, &self.cluster)?;
        // A fault in the bundle is reported before a failure to connect.
        let namespace = connection.open().await.ok().map(|cluster| cluster.namespace.as_str());
        let lint = self.lint.strict(namespace);

        let mut sources: Vec<Source> =
            self.sources.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        let mut named_plan = None;
        if let Some(name) = &self.install_plan {
            let cluster = connection.open().await?;
            let plan = operator::find_named_plan(cluster, name).await?;
            if self.sources.is_empty() {
                sources = operator::sources_of_plan(cluster, &plan).await?;
            }
            check_no_signature_is_required(&loader.rules, &sources, &cluster.namespace)?;
            named_plan = Some(plan);
        }
        let resolve_context = if self.dependencies.with_dependencies {
            let mut on_cluster = operator::resolve_context(connection.open().await?).await?;
            // A second run must choose the same dependencies, or their steps would count as
            // others'.
            for csv in named_plan.iter().flat_map(InstallPlan::planned_csvs) {
                on_cluster.installed.retain(|operator| operator.name != csv);
            }
            Some(self.lint.with_allowed_cel_rules(on_cluster))
        } else {
            None
        };
        let pinned = packages::pin(&loader, sources.clone(), resolve_context).await?;
        let bundles = context.load_all(&Fetcher::sharing(&loader), &pinned, &lint).await?;

        let pull_secrets = self.pull.pull_secret.iter().map(|name| name.parse());
        let options = InstallOptions {
            mode: self.install_mode,
            selector: self.namespace_selector,
            create_namespace: self.create_namespace,
            pull_secrets: pull_secrets.collect::<Result<_>>()?,
            allow_downgrade: self.allow_downgrade,
            allow_data_loss: lint.allowed.contains(&Code::DataLoss),
            allow_outage: lint.allowed.contains(&Code::Outage),
            take_ownership: self.take_ownership,
            // We write the plan ourselves, so its steps can always point at several ConfigMaps.
            pack: PackOptions { split: true, ..self.encoding.options() },
            wait: !self.no_wait,
            extra_metadata,
            named_plan,
        };
        let bundles = settings.assign(&sources, pinned, bundles);
        let cluster = connection.open().await?;
        let installer = Installer::prepare(cluster, bundles, options).await?;

        if self.dry_run {
            return print_dry_run(installer.dry_run().await?, self.output, context);
        }
        let outcomes = Outcomes::of_install(&context.console, self.output, &cluster.namespace);
        let reports = installer.run(&|outcome| outcomes.add(outcome)).await?;
        if self.output.is_none() {
            return super::verify::print_reports(&reports, context);
        }
        outcomes.add_reports(&reports)?;
        outcomes.finish()?;
        super::verify::fail_unless_running(&reports)
    }
}

/// The loader would refuse these sources too, but without the advice that suits a plan's
/// ConfigMaps.
fn check_no_signature_is_required(
    rules: &SignatureRules,
    sources: &[Source],
    namespace: &str,
) -> Result<()> {
    let Some(source) = sources.iter().find(|source| source.configmap_in(namespace).is_some())
    else {
        return Ok(());
    };
    rules.allow_unsigned(PolicySubject::Other, "a ConfigMap").map_err(|error| {
        error.context(format!("cannot read {source}")).help(format!(
            "give the key or the policy to launch, and run install without those flags and with \
             {VERIFY_KEY} and {SIGNATURE_POLICY} unset; or name the signed images as the sources"
        ))
    })
}

fn print_dry_run(
    objects: Vec<(Change, Value)>,
    format: Option<ObjectFormat>,
    context: &Context,
) -> Result<()> {
    if let Some(format) = format {
        tracing::warn!(
            help = "run `install` without --dry-run, or for objects to apply use `render`",
            "applying these objects installs nothing: OLM acts on the plan's status, which kubectl does not write"
        );
        return context.console.list(format, objects.into_iter().map(|(_, object)| object));
    }
    for (change, object) in &objects {
        let kind = object.text("kind").to_lowercase();
        let name = object.text("metadata/name");
        context.console.outcome(&format!("{kind}/{name} {change} (dry run)"))?;
    }
    Ok(())
}
