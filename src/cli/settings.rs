//! Parses the command line with clap, and mends two things that clap would get wrong.
//!
//! clap quotes a secret that was pasted in place of its path. It also cannot tell a variable that
//! may be empty from one that must not be.

use std::env::var_os;
use std::ffi::OsString;

use clap::error::ContextValue;
use clap::{Arg, ArgMatches, Command};

use super::pull_args::{SIGNATURE_POLICY, VERIFY_KEY};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{content_in, is_content, refuse_content};

/// An argument with one of these names for its value wants a path.
const PATH_VALUE_NAMES: [&str; 5] = ["FILE", "DIR", "PATH", "CATALOG", "SOURCE"];
/// A CI system gives an empty value for a missing secret. That must not turn signature checks off.
const NEVER_EMPTY: [&str; 2] = [VERIFY_KEY, SIGNATURE_POLICY];

pub fn parse(definition: Command, words: &[OsString]) -> Result<ArgMatches, clap::Error> {
    let mut definition = with_variables_prepared(definition);
    let refusal = match definition.try_get_matches_from_mut(words) {
        Ok(matches) => match check(&definition, &matches) {
            Ok(()) => return Ok(matches),
            Err(refusal) => refusal,
        },
        // clap reports `--help` and `--version` as errors too.
        Err(error) if !error.use_stderr() => return Err(error),
        Err(error) => match error_for_pasted_content(&error, &definition, words) {
            Some(refusal) => refusal,
            None => return Err(error),
        },
    };
    Err(clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{refusal}\n")))
}

/// Ignores empty variables, because `value: ""` is how a Job's template leaves one unset. It also
/// keeps the values of variables out of `--help`.
fn with_variables_prepared(command: Command) -> Command {
    let prepare = |arg: Arg| match arg.get_env().and_then(var_os) {
        Some(value) if value.is_empty() => arg.env(None),
        Some(_) => arg.hide_env_values(true),
        None => arg,
    };
    command.mut_args(prepare).mut_subcommands(with_variables_prepared)
}

fn check(command: &Command, matches: &ArgMatches) -> Result<()> {
    // The stand-in for opm has no flags for signatures, but looks at their variables.
    let mut reads_signature_settings = command.get_name() == "alpha";
    for arg in command.get_arguments() {
        reads_signature_settings |= arg.get_id() == "verify_key";
        if wants_a_path(arg) {
            for value in matches.get_raw(arg.get_id().as_str()).into_iter().flatten() {
                refuse_content(&name_of(arg), value)?;
            }
        }
    }
    if reads_signature_settings {
        refuse_empty_variables()?;
    }
    if let Some((name, matches)) = matches.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        check(subcommand, matches)?;
    }
    Ok(())
}

fn refuse_empty_variables() -> Result<()> {
    for name in NEVER_EMPTY {
        if var_os(name).is_some_and(|value| value.is_empty()) {
            return Err(ErrorKind::Usage
                .because(format!("{name} is set, but empty"))
                .help("set it to a file's path, or unset it if no signature is required"));
        }
    }
    Ok(())
}

/// The error to give in place of clap's, if that could quote pasted content. A shell splits content
/// that has no quotes around it, and clap may then object to any of its words.
fn error_for_pasted_content(
    error: &clap::Error,
    command: &Command,
    words: &[OsString],
) -> Option<Error> {
    let mut previous = String::new();
    for word in words {
        let word = word.to_string_lossy().into_owned();
        let joined = word.split_once('=').unwrap_or_default();
        for (flag, value) in [(previous.as_str(), word.as_str()), joined] {
            if is_content(value) && is_path_flag(command, flag) {
                return Some(content_in(flag));
            }
        }
        previous = word;
    }
    let quotes_content = error.context().any(|(_, quoted)| match quoted {
        ContextValue::String(text) => is_content(text),
        _ => false,
    });
    quotes_content.then(|| content_in("an argument or a variable"))
}

fn is_path_flag(command: &Command, flag: &str) -> bool {
    let has_that_name = |arg: &Arg| {
        arg.get_long().is_some_and(|long| flag == format!("--{long}"))
            || arg.get_short().is_some_and(|short| flag == format!("-{short}"))
    };
    command.get_arguments().any(|arg| wants_a_path(arg) && has_that_name(arg))
        || command.get_subcommands().any(|subcommand| is_path_flag(subcommand, flag))
}

fn wants_a_path(arg: &Arg) -> bool {
    let names = arg.get_value_names().unwrap_or_default();
    names.iter().any(|name| PATH_VALUE_NAMES.contains(&name.as_str()))
}

fn name_of(arg: &Arg) -> String {
    let flag = arg.get_long().map_or("the source".into(), |long| format!("--{long}"));
    match arg.get_env() {
        Some(variable) => format!("{flag} or {}", variable.display()),
        None => flag,
    }
}
