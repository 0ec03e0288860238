//! The hidden command that puts this program on a volume, for a container of another image to run.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::error::{ErrorKind, Result};

/// Copy this program to a file, for a container that has no tools
#[derive(clap::Args, Debug)]
#[command(hide = true)]
pub struct Args {
    destination: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.copy().map_err(|error| {
            let destination = self.destination.display();
            ErrorKind::Unforeseen
                .because(format!("cannot copy this program to {destination}: {error}"))
        })
    }

    fn copy(&self) -> std::io::Result<()> {
        fs::copy(std::env::current_exe()?, &self.destination)?;
        fs::set_permissions(&self.destination, Permissions::from_mode(0o755))
    }
}
