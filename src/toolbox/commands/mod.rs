//! The flags and the output of each command of the toolbox.

mod catalog;
mod console;
mod diff;
mod generate;
mod images;
mod inspect;
mod install;
mod launch;
mod load;
mod outcomes;
mod render;
mod resolver_args;
mod selection_args;
mod settings_args;
mod table;
mod uninstall;
mod verify;

use crate::cli::context::Context;
use crate::error::Result;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    Inspect(inspect::Args),
    Diff(diff::Args),
    Catalog(catalog::Args),
    Images(images::Args),
    Launch(Box<launch::Args>),
    Install(install::Args),
    Verify(verify::Args),
    Uninstall(uninstall::Args),
    Render(render::Args),
    Completions(generate::CompletionsArgs),
    Man(generate::ManArgs),
}

impl Command {
    /// `program` defines the whole command line, which completions and man pages describe.
    pub async fn run(self, program: fn() -> clap::Command, context: &Context) -> Result<()> {
        match self {
            Self::Inspect(args) => args.run(context).await,
            Self::Diff(args) => args.run(context).await,
            Self::Catalog(args) => args.run(context).await,
            Self::Images(args) => args.run(context).await,
            Self::Launch(args) => args.run(context).await,
            Self::Install(args) => args.run(context).await,
            Self::Verify(args) => args.run(context).await,
            Self::Uninstall(args) => args.run(context).await,
            Self::Render(args) => args.run(context).await,
            Self::Completions(args) => args.run(program(), context),
            Self::Man(args) => args.run(program(), context),
        }
    }
}
