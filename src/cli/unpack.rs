//! The `unpack` command.

#[derive(clap::Args, Debug)]
pub struct Args {}

impl Args {
    pub(super) async fn run(self, _context: &super::Context) -> crate::error::Result<()> {
        Err(crate::error::ErrorKind::Usage.because("this command is not built yet"))
    }
}
