//! The `opm` command.

#[derive(clap::Args, Debug)]
pub struct Args {}

impl Args {
    pub(super) async fn run(self, _context: &super::Context) -> crate::error::Result<()> {
        Err(crate::error::ErrorKind::Usage.because("this command is not built yet"))
    }
}

/// The command line to parse, given the name that the program was called by.
pub fn arguments(typed: Vec<std::ffi::OsString>) -> Result<Vec<std::ffi::OsString>, clap::Error> {
    Ok(typed)
}
