//! The `uninstall` command.

use crate::cli::cluster_args::ClusterArgs;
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
        let print = &|line: &str| context.console.outcome(line);
        let remover = Remover::new(connection.open().await?, self.dry_run, print);
        operator::uninstall(remover, &self.package, self.delete_crds).await
    }
}
