//! Shell completions and the man page, generated from the argument definitions.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args, Debug)]
pub struct CompletionsArgs {}

impl CompletionsArgs {
    pub(super) async fn run(self, _context: &super::Context) -> crate::error::Result<()> {
        Err(crate::error::ErrorKind::Usage.because("this command is not built yet"))
    }
}

#[derive(clap::Args, Debug)]
pub struct ManArgs {}

impl ManArgs {
    pub(super) async fn run(self, _context: &super::Context) -> crate::error::Result<()> {
        Err(crate::error::ErrorKind::Usage.because("this command is not built yet"))
    }
}
