//! The `catalog` commands.

mod build;
mod list;
mod resolve;

use crate::cli::context::Context;
use crate::error::Result;

/// Build a catalog, list its packages, or find the bundles for one
#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    Build(build::Args),
    List(list::Args),
    Resolve(resolve::Args),
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::Build(args) => args.run(context).await,
            Command::List(args) => args.run(context).await,
            Command::Resolve(args) => args.run(context).await,
        }
    }
}
