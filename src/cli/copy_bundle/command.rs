//! Recognises the command line.
//!
//! The bundle's image sets the environment. So this runs before the command line's parser, the log and the
//! runtime, each of which reads variables.

use std::ffi::OsString;
use std::process::ExitCode;

use super::files::copy_bundle;
use crate::cli::log;
use crate::cli::termination::TerminationMessage;

/// The command's two arguments are the image's root and the volume.
pub const NAME: &str = "copy-bundle";

/// Gives `None` for any other command line.
pub fn run_if_asked(arguments: &[OsString]) -> Option<ExitCode> {
    let [_, command, root, volume] = arguments else { return None };
    if command != NAME {
        return None;
    }
    let Err(error) = copy_bundle(root.as_ref(), volume.as_ref()) else {
        return Some(ExitCode::SUCCESS);
    };
    // The kubelet makes the end of the log the termination message.
    log::write_plain(&TerminationMessage::default().failed_with(&error).to_string());
    Some(ExitCode::from(error.kind.exit_code()))
}
