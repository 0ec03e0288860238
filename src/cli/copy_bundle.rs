//! The hidden command that `launch` runs in a container of the bundle's image.
//!
//! That image sets the environment. So this runs before the command line's parser, the log and the
//! runtime, each of which reads variables.

use std::ffi::OsString;
use std::process::ExitCode;

use super::log;
use crate::launch::{COPY_COMMAND, copy_bundle};
use crate::termination::TerminationMessage;

/// `None` for any other command line.
pub fn run_if_asked(arguments: &[OsString]) -> Option<ExitCode> {
    let [_, command, root, volume] = arguments else { return None };
    if command != COPY_COMMAND {
        return None;
    }
    let Err(error) = copy_bundle(root.as_ref(), volume.as_ref()) else {
        return Some(ExitCode::SUCCESS);
    };
    // The kubelet makes the end of the log the termination message.
    log::write_plain(&TerminationMessage::default().failed_with(&error).to_string());
    Some(ExitCode::from(error.kind.exit_code()))
}
