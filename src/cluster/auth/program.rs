//! Runs a program that prints credentials.

use std::io;
use std::process::Stdio;

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};
use tokio::process::Command;
use tokio::time::timeout_at;

use super::credentials::missing;
use crate::error::Result;
use crate::retry::Deadline;
use crate::text::printable;

/// Its standard error is ours, since that is where it tells a person how to log in.
pub async fn output_of(
    mut command: Command,
    install_hint: Option<&str>,
    deadline: Deadline,
) -> Result<Vec<u8>> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let what = format!("the credential plugin {}", printable(&name));
    let _terminal = Terminal(tcgetattr(io::stdin()).ok());
    let run = async {
        command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?.wait_with_output().await
    };
    match timeout_at(deadline.at, run).await.map_err(|_| deadline.exceeded(&what))? {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(missing(format!("{what} ended with {}", output.status))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let help = install_hint.unwrap_or("install it, or correct its path in the kubeconfig");
            Err(missing(format!("{what} is not installed")).help(help.trim()))
        }
        Err(error) => Err(missing(format!("cannot run {what}: {error}"))),
    }
}

/// Puts the terminal's settings back. A program that is killed at a password prompt leaves echo off.
struct Terminal(Option<Termios>);

impl Drop for Terminal {
    fn drop(&mut self) {
        // In the background, the terminal is the shell's, and to set it would stop us.
        let is_ours = tcgetpgrp(io::stdin()).is_ok_and(|group| group == rustix::process::getpgrp());
        if let Some(before) = self.0.as_ref().filter(|_| is_ours) {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, before);
        }
    }
}
