//! Takes the toolbox's place in the Job's program. Each of its commands says which image has it.

use std::ffi::OsString;

use super::context::Context;
use super::validate::{CatalogCheck, ServerCheck};
use crate::error::{Error, ErrorKind, Result};

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    Inspect(AnyArgs),
    Diff(AnyArgs),
    Catalog(AnyArgs),
    Images(AnyArgs),
    Launch(AnyArgs),
    Install(AnyArgs),
    Verify(AnyArgs),
    Uninstall(AnyArgs),
    Render(AnyArgs),
    Completions(AnyArgs),
    Man(AnyArgs),
}

#[derive(clap::Args, Debug)]
#[command(hide = true, disable_help_flag = true, after_help = ADVICE)]
pub struct AnyArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    _arguments: Vec<OsString>,
}

const ADVICE: &str = "this is the Job's program, from the image built with --target job; the full \
    image, which is the Containerfile's default target, has every command";

impl Command {
    pub async fn run(self, _program: fn() -> clap::Command, _context: &Context) -> Result<()> {
        Err(missing(match self {
            Self::Inspect(_) => "inspect",
            Self::Diff(_) => "diff",
            Self::Catalog(_) => "catalog",
            Self::Images(_) => "images",
            Self::Launch(_) => "launch",
            Self::Install(_) => "install",
            Self::Verify(_) => "verify",
            Self::Uninstall(_) => "uninstall",
            Self::Render(_) => "render",
            Self::Completions(_) => "completions",
            Self::Man(_) => "man",
        }))
    }
}

pub fn server_check() -> Result<ServerCheck> {
    Err(missing("validate --server"))
}

pub fn catalog_check() -> Option<CatalogCheck> {
    None
}

fn missing(command: &str) -> Error {
    ErrorKind::Usage.because(format!("`{command}` is only in the full image")).help(ADVICE)
}
