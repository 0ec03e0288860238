//! The `install` command.

use super::Context;
use super::cluster_args::ClusterArgs;
use super::console::ObjectFormat;
use super::load::{Loaded, all_or_worst, load};
use super::pack_args::PackArgs;
use super::pull_args::PullArgs;
use crate::error::Result;
use crate::json::Fields;
use crate::operator::{InstallMode, InstallOptions, Installation, Selector};
use crate::source::{Fetcher, Source};

/// Have OLM install or upgrade operators from their bundles, with no catalog
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES, mut_arg("split", |split| split.hide(true)))]
pub struct Args {
    #[arg(required = true, value_name = "SOURCE", help = super::values::SOURCE_HELP)]
    sources: Vec<String>,

    /// What a new OperatorGroup selects: AllNamespaces, OwnNamespace, SingleNamespace=NS or
    /// MultiNamespace=A,B [default: the widest that is supported]
    #[arg(long, value_name = "MODE")]
    install_mode: Option<InstallMode>,

    /// Have a new OperatorGroup select the namespaces with these labels
    #[arg(long, value_name = "SELECTOR", conflicts_with = "install_mode")]
    namespace_selector: Option<Selector>,

    /// Create the namespace if it is missing
    #[arg(long)]
    create_namespace: bool,

    /// Return once OLM has the plan
    #[arg(long)]
    no_wait: bool,

    /// Make every check, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the objects that a dry run would create
    #[arg(short, long, value_name = "FORMAT", value_enum, requires = "dry_run")]
    output: Option<ObjectFormat>,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    pack: PackArgs,
}

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker install ./bundle -n demo --create-namespace
  bundle-unpacker install quay.io/example/bundle:v2 -n demo --install-mode OwnNamespace";

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let connection = self.cluster.connection(context.deadline);
        let fetcher = Fetcher::new(self.pull.options(), connection.clone(), context.deadline)?;
        let mut bundles = Vec::new();
        for source in &self.sources {
            let loaded = load(&fetcher, &Source::parse(source)?, context).await;
            bundles.push(loaded.map(|Loaded { bundle, origin }| (bundle, origin)));
        }
        let bundles = all_or_worst(bundles, "source", context)?;
        let options = InstallOptions {
            mode: self.install_mode,
            selector: self.namespace_selector,
            create_namespace: self.create_namespace,
            pull_secrets: self.pull.pull_secret,
            pack: self.pack.options(),
            wait: !self.no_wait,
        };
        let cluster = connection.open().await?;
        let mut installation = Installation::prepare(cluster, bundles, &options).await?;
        if self.dry_run {
            return preview(installation.preview().await?, self.output, context);
        }
        let tell = |line: &str| context.console.outcome(line);
        installation.carry_out(&tell).await?;
        if self.no_wait {
            return Ok(());
        }
        super::verify::conclude(&installation.see_through(&tell).await?, context)
    }
}

fn preview(
    objects: Vec<serde_json::Value>,
    format: Option<ObjectFormat>,
    context: &Context,
) -> Result<()> {
    if let Some(format) = format {
        return context.console.list(format, objects);
    }
    objects.iter().try_for_each(|object| {
        let (kind, name) = (object.text("/kind").to_lowercase(), object.name());
        context.console.outcome(&format!("{kind}/{name} created (dry run)"))
    })
}
