//! Recognises the command line of `copy-bundle`, and runs it.
//!
//! The bundle's image sets the container's environment. So this runs before the argument parser,
//! the log and the async runtime, each of which reads environment variables.

use std::ffi::OsString;
use std::process::ExitCode;

use super::files::copy_bundle;
use crate::cli::console::Console;
use crate::cli::log;
use crate::cli::termination::{TERMINATION_LOG, TerminationMessage};

/// The command's two arguments are the image's root and the volume. [`log::JSON_FLAG`] may follow.
pub const NAME: &str = "copy-bundle";

/// Returns `None` if the arguments are those of another command.
pub fn run_if_asked(arguments: &[OsString]) -> Option<ExitCode> {
    let (command, root, volume, logs_json) = match arguments {
        [_program, command, root, volume] => (command, root, volume, false),
        [_program, command, root, volume, flag] if flag == log::JSON_FLAG => {
            (command, root, volume, true)
        }
        _ => return None,
    };
    if command != NAME {
        return None;
    }
    let Err(error) = copy_bundle(root.as_ref(), volume.as_ref()) else {
        return Some(ExitCode::SUCCESS);
    };
    Console::default().write_termination_log(TERMINATION_LOG.as_ref(), Some(&error));
    if logs_json {
        log::write_json_error(&error);
    } else {
        log::write_plain(&TerminationMessage::default().failed_with(&error).to_string());
    }
    Some(ExitCode::from(error.kind.exit_code()))
}
