//! Shell completions and man pages, generated from the argument definitions.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Context};
use crate::error::{ErrorKind, Result};

/// The version, and the commit where `build.rs` could tell it.
pub const VERSION: &str = env!("FULL_VERSION");

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(bundle-unpacker completions bash)
  bundle-unpacker completions fish > ~/.config/fish/completions/bundle-unpacker.fish";

const MAN_EXAMPLES: &str = "\
Examples:
  bundle-unpacker man | man -l -
  bundle-unpacker man --output-dir ~/.local/share/man/man1";

/// Print the completion script for a shell
#[derive(clap::Args, Debug)]
#[command(after_help = COMPLETIONS_EXAMPLES)]
pub struct CompletionsArgs {
    /// The shell to complete in
    shell: Shell,
}

impl CompletionsArgs {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut Cli::command(),
            env!("CARGO_PKG_NAME"),
            &mut script,
        );
        context.console.print(&String::from_utf8_lossy(&script))
    }
}

/// Print the man page, or write one for each command
#[derive(clap::Args, Debug)]
#[command(after_help = MAN_EXAMPLES)]
pub struct ManArgs {
    /// Write a page for each command into this folder
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

impl ManArgs {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let cannot_write = |place: String| {
            move |error| ErrorKind::Unforeseen.because(format!("cannot write {place}: {error}"))
        };
        if let Some(folder) = &self.output_dir {
            return std::fs::create_dir_all(folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
                .map_err(cannot_write(format!("man pages into {}", folder.display())));
        }
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command().disable_help_subcommand(true))
            .render(&mut page)
            .map_err(cannot_write("the man page".into()))?;
        context.console.print(&String::from_utf8_lossy(&page))
    }
}
