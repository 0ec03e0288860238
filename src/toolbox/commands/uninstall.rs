//! The `uninstall` command.

use super::outcomes::Outcomes;
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::{ObjectFormat, ReportFormat};
use crate::cli::context::Context;
use crate::error::Result;
use crate::toolbox::operator::{self, Remover};

/// Remove an operator that `install` put there
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The operator's package
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    package: String,

    /// Also delete its CRDs, and with them every resource of those kinds in the cluster
    #[arg(long)]
    delete_crds: bool,

    /// Print what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,

    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = ReportFormat::Text)]
    output: ReportFormat,

    #[command(flatten)]
    cluster: ClusterArgs,
}

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker uninstall demo -n operators
  bundle-unpacker uninstall demo -n operators --delete-crds --dry-run";

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let connection = self.cluster.connection(context.deadline);
        let cluster = connection.open().await?;
        let format = match self.output {
            ReportFormat::Text => None,
            ReportFormat::Json => Some(ObjectFormat::Json),
        };
        let outcomes =
            Outcomes::of_uninstall(&context.console, format, &cluster.namespace, self.dry_run);
        let print = |outcome| outcomes.add(outcome);
        let remover = Remover::new(cluster, self.dry_run, &print);
        operator::uninstall(remover, &self.package, self.delete_crds).await?;
        outcomes.finish()
    }
}
