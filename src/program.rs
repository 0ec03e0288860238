//! Parses the command line, runs one command, and ends with its exit code.
//!
//! This is the only module that knows both the Job's commands and the toolbox.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{CommandFactory, FromArgMatches, Parser};
use tracing::Level;

use crate::cli::console::Console;
use crate::cli::context::Context;
use crate::cli::log::{self, LogFormat};
use crate::cli::supervisor::supervise;
use crate::cli::termination::TERMINATION_LOG;
#[cfg(not(feature = "toolbox"))]
use crate::cli::without_toolbox as toolbox;
use crate::cli::{copy_bundle, copy_self, help, opm, settings, unpack, validate, values};
use crate::error::{Error, ErrorKind, Result};
use crate::retry::Deadline;
#[cfg(feature = "toolbox")]
use crate::toolbox;

/// The version, and the commit where `build.rs` could tell it.
const VERSION: &str = env!("FULL_VERSION");
const TERMINATION_LOG_VARIABLE: &str = "BUNDLE_UNPACKER_TERMINATION_LOG";

#[derive(Parser, Debug)]
#[command(name = "bundle-unpacker", version = VERSION, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    global: GlobalArgs,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Global")]
struct GlobalArgs {
    /// The time allowed for the whole run; 0 for no limit
    #[arg(long, global = true, value_name = "TIME", env = "BUNDLE_UNPACKER_TIMEOUT")]
    #[arg(default_value = "5m", value_parser = values::timeout)]
    timeout: Duration,

    /// Log each request
    #[arg(short, long, global = true, env = "BUNDLE_UNPACKER_VERBOSE")]
    #[arg(value_parser = BoolishValueParser::new())]
    verbose: bool,

    /// Show no progress: only results, warnings and errors
    #[arg(short, long, global = true, env = "BUNDLE_UNPACKER_QUIET")]
    #[arg(value_parser = BoolishValueParser::new())]
    quiet: bool,

    /// The form of the log; with json, results are lines of JSON too
    #[arg(long, global = true, value_name = "FORMAT", env = log::FORMAT_VARIABLE)]
    #[arg(value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,

    /// Write the outcome or the cause to this file, if it exists
    #[arg(long, global = true, value_name = "FILE", env = TERMINATION_LOG_VARIABLE)]
    #[arg(default_value = TERMINATION_LOG)]
    termination_log: PathBuf,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    Unpack(Box<unpack::Args>),
    Validate(Box<validate::Args>),
    Alpha(opm::Args),
    CopySelf(copy_self::Args),
    #[command(flatten)]
    Toolbox(Box<toolbox::Command>),
}

/// Runs the command line `arguments`, the first of which is the program's name.
///
/// Unlike the rest of the library, it prints, handles SIGTERM and SIGINT, and starts a runtime of
/// its own. It needs the feature `cli`, and for any command but a Job's also `toolbox`.
///
/// ```
/// use std::process::ExitCode;
///
/// let code = bundle_unpacker::run(["bundle-unpacker", "validate", "tests/fixtures/demo"]);
/// assert_eq!(code, ExitCode::SUCCESS);
/// ```
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    if let Some(code) = copy_bundle::run_if_asked(&arguments) {
        return code;
    }
    let usage_format = LogFormat::asked_for(&arguments);
    let Cli { command, global } = match parse(arguments) {
        Ok(cli) => cli,
        Err(error) => return report_usage(&error, usage_format),
    };
    log::start(global.log_format, global.log_level());

    let deadline = Deadline::after(global.timeout);
    let log_format = global.log_format;
    let command =
        async move |console| dispatch(command, &Context { deadline, console, log_format }).await;
    let report = move |console: &Console, failure: Option<&Error>| {
        console.write_termination_log(&global.termination_log, failure);
        if let Some(error) = failure {
            log::error(error);
        }
    };
    match supervise(deadline, command, report) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => ExitCode::from(error.kind.exit_code()),
    }
}

async fn dispatch(command: Command, context: &Context) -> Result<()> {
    match command {
        Command::Unpack(args) => unpack::run(*args, context).await,
        Command::Validate(args) => {
            let server_check = if args.server { Some(toolbox::server_check()?) } else { None };
            args.run(server_check, toolbox::catalog_check(), context).await
        }
        Command::Alpha(args) => args.run(context).await,
        Command::CopySelf(args) => args.run(),
        Command::Toolbox(command) => command.run(definition, context).await,
    }
}

fn definition() -> clap::Command {
    help::describe(Cli::command())
}

fn parse(arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    let arguments = opm::normalize(arguments)?;
    let mut definition = definition();
    if arguments.iter().any(|argument| argument == "-h") {
        definition = help::shorten(definition);
    }
    Cli::from_arg_matches(&settings::parse(definition, &arguments)?)
}

fn report_usage(refusal: &clap::Error, format: LogFormat) -> ExitCode {
    // clap reports `--help` and `--version` as errors too.
    if !refusal.use_stderr() {
        let _ = refusal.print();
        return ExitCode::SUCCESS;
    }
    let error = ErrorKind::Usage.because(refusal.to_string().trim_start_matches("error: ").trim());
    match format {
        LogFormat::Text => drop(refusal.print()),
        LogFormat::Json => log::write_json_error(&error),
    }
    let path = std::env::var_os(TERMINATION_LOG_VARIABLE).unwrap_or(TERMINATION_LOG.into());
    Console::default().write_termination_log(path.as_ref(), Some(&error));
    ExitCode::from(error.kind.exit_code())
}

impl GlobalArgs {
    fn log_level(&self) -> Level {
        if self.verbose {
            Level::DEBUG
        } else if self.quiet {
            Level::WARN
        } else {
            Level::INFO
        }
    }
}
