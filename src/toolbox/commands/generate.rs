//! Shell completions and man pages, generated from the argument definitions.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::context::Context;
use crate::error::{Error, ErrorKind, Result};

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
    pub fn run(self, mut program: Command, context: &Context) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, env!("CARGO_PKG_NAME"), &mut script);

        // In the script for bash, clap_complete spells the hyphen in the program's name in two
        // different ways, so the cases for the subcommands would never match.
        let script = String::from_utf8_lossy(&script);
        context.console.print(&script.replace("bundle__subcmd__unpacker", "bundle__unpacker"))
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
    pub fn run(self, mut program: Command, context: &Context) -> Result<()> {
        program = program.disable_help_subcommand(true);
        program.build();
        let Some(folder) = &self.output_dir else {
            return context.console.print(&page(&program).map_err(cannot_write)?);
        };
        fs::create_dir_all(folder)
            .and_then(|()| write_pages(&program, folder))
            .map_err(|error| cannot_write(error).context(folder.display()))
    }
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command)?)?;
    for subcommand in command.get_subcommands() {
        if !subcommand.is_hide_set() {
            write_pages(subcommand, folder)?;
        }
    }
    Ok(())
}

fn page(command: &Command) -> io::Result<String> {
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page)?;
    let page = String::from_utf8_lossy(&page);

    // clap repeats the summary from the section NAME at the start of the description.
    let (_name, about) = page.lines().find_map(|line| line.split_once(r" \- ")).unwrap_or_default();
    let page = page.replace(&format!("DESCRIPTION\n{about}\n.PP\n"), "DESCRIPTION\n");
    let page = page.replace(&format!(".SH DESCRIPTION\n{about}\n"), "");

    // clap puts the examples under the heading EXTRA, where man would reflow them like prose.
    let page = page.replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n.nf\n");
    Ok(page.replace("\nExit codes:\n", ".SH EXIT STATUS\n.nf\n"))
}

fn cannot_write(error: io::Error) -> Error {
    ErrorKind::Unforeseen.because(format!("cannot write the man pages: {error}"))
}
