//! Stands in for `opm alpha bundle extract`, which OLM's own unpack Job runs.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use clap::ArgAction;

use super::context::Context;
use super::pull_args::{SIGNATURE_POLICY, VERIFY_KEY};
use super::values;
use crate::cluster::{ClusterOptions, Connection};
use crate::error::{ErrorKind, Result};
use crate::pack::MAX_CONFIGMAP_BYTES;
use crate::unpack;

const EXTRACT: [&str; 3] = ["alpha", "bundle", "extract"];
/// The real opm, in an image that has it.
const UPSTREAM: &str = "opm.upstream";

const EXAMPLES: &str = "\
Examples:
  # What OLM's unpack Job runs, with the bundle's reference in CONTAINER_IMAGE
  bundle-unpacker alpha bundle extract -m /bundle/ -n olm -c my-bundle -z";

/// Stand in for opm in OLM's own unpack Job
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Alpha,
}

#[derive(clap::Subcommand, Debug)]
enum Alpha {
    /// opm's bundle commands, of which only extract is here
    #[command(subcommand, after_help = EXAMPLES)]
    Bundle(Bundle),
}

#[derive(clap::Subcommand, Debug)]
enum Bundle {
    /// Fill an existing ConfigMap from a bundle's files, with opm's flags
    #[command(after_help = EXAMPLES, args_override_self = true)]
    Extract(Extract),
}

#[derive(clap::Args, Debug)]
struct Extract {
    /// The ConfigMap to fill
    #[arg(short, long, value_name = "NAME", value_parser = values::object_name)]
    configmapname: String,

    /// The directory that holds manifests/ and metadata/
    #[arg(short, long, value_name = "DIR", default_value = "/")]
    manifestsdir: String,

    /// The ConfigMap's namespace
    #[arg(short, long, default_value = "openshift-operator-lifecycle-manager", value_parser = values::namespace)]
    namespace: String,

    /// The limit on the ConfigMap's size; the API server's own holds too
    #[arg(short = 'l', long, value_name = "BYTES", default_value_t = MAX_CONFIGMAP_BYTES as u64, value_parser = go_integer)]
    datalimit: u64,

    /// Compress the manifests, as hard as it takes to fit
    #[arg(short = 'z', long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = go_boolean)]
    gzip: bool,

    /// The kubeconfig file; as for opm, $KUBECONFIG outranks it
    #[arg(short, long, value_name = "FILE")]
    kubeconfig: Option<String>,

    /// The same as --verbose
    #[arg(long = "debug", value_name = "BOOL", num_args = 0..=1, require_equals = true, value_parser = go_boolean)]
    _debug: Option<Option<bool>>,

    /// Every opm command takes these three, and this one has no use for them
    #[arg(long = "use-http", aliases = ["skip-tls", "skip-tls-verify"], hide = true, num_args = 0..=1, require_equals = true, value_parser = go_boolean)]
    _registry_flags: Option<Option<bool>>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Alpha::Bundle(Bundle::Extract(flags)) = self.command;
        let is_set = |name: &&str| std::env::var_os(name).is_some_and(|it| !it.is_empty());
        if let Some(name) = [VERIFY_KEY, SIGNATURE_POLICY].into_iter().find(is_set) {
            return Err(ErrorKind::Unavailable
                .because(format!(
                    "{name} is set, but opm's command is given files, which have no signature"
                ))
                .help("the node pulls this image: require the signature in the node's policy"));
        }
        let is_outranked = is_set(&"KUBECONFIG");
        let kubeconfig = flags.kubeconfig.filter(|file| !file.is_empty() && !is_outranked);
        let (namespace, kubeconfig) = (Some(flags.namespace), kubeconfig.map(PathBuf::from));
        let cluster = ClusterOptions { namespace, kubeconfig, context: None };
        let extract = unpack::Extract {
            directory: flags.manifestsdir.into(),
            image: std::env::var("CONTAINER_IMAGE").ok().filter(|image| !image.is_empty()),
            configmap: flags.configmapname,
            gzip: flags.gzip,
            max_size: flags.datalimit.try_into().unwrap_or(usize::MAX),
        };
        extract.run(&Connection::new(cluster, context.deadline), context).await
    }
}

/// The command line to parse, given the name that the program was called by. Called as `opm` for
/// another command, it becomes the real opm and does not return.
pub fn arguments(typed: Vec<OsString>) -> Result<Vec<OsString>, clap::Error> {
    let Some((program, rest)) = typed.split_first() else { return Ok(typed) };
    let is_opm = Path::new(program).file_name().is_some_and(|name| name == "opm");
    match flags_of_extract(rest) {
        Some(mut flags) => {
            // The log is set up before any command sees its own flags.
            if flags.iter().rev().find_map(debug_setting) == Some(true) {
                flags.push("--verbose".into());
            }
            Ok([program.clone()].into_iter().chain(EXTRACT.map(Into::into)).chain(flags).collect())
        }
        None if is_opm => Err(become_upstream(program.as_ref(), rest)),
        None => Ok(typed),
    }
}

/// All but the command's three words, among which opm lets flags stand. `None` for another command.
fn flags_of_extract(arguments: &[OsString]) -> Option<Vec<OsString>> {
    let (mut flags, mut arguments) = (Vec::new(), arguments.iter());
    for word in EXTRACT {
        loop {
            let argument = arguments.next()?;
            if argument == word {
                break;
            }
            let flag = argument.to_str().filter(|flag| flag.starts_with('-'))?;
            flags.push(argument.clone());
            if takes_a_value(flag) {
                flags.push(arguments.next()?.clone());
            }
        }
    }
    flags.extend(arguments.cloned());
    Some(flags)
}

/// Whether this flag of `extract` takes the next word as its value.
fn takes_a_value(flag: &str) -> bool {
    matches!(flag, "-k" | "-m" | "-c" | "-n" | "-l" | "--kubeconfig" | "--manifestsdir")
        || matches!(flag, "--configmapname" | "--namespace" | "--datalimit")
}

fn debug_setting(flag: &OsString) -> Option<bool> {
    match flag.to_str()?.strip_prefix("--debug")? {
        "" => Some(true),
        value => go_boolean(value.strip_prefix('=')?).ok(),
    }
}

/// Returns only if that fails.
fn become_upstream(program: &Path, arguments: &[OsString]) -> clap::Error {
    // `opm` may be a link, and then either end of it may have the real one beside it.
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut on_path = std::env::split_paths(&search_path).map(|folder| folder.join(program));
    let is_path = program.parent().is_some_and(|folder| !folder.as_os_str().is_empty());
    let link = if is_path { Some(program.to_owned()) } else { on_path.find(|it| it.exists()) };
    let places = link.into_iter().chain(std::env::current_exe().ok());
    let message = match places.map(|place| place.with_file_name(UPSTREAM)).find(|it| it.exists()) {
        Some(upstream) => {
            let error = std::process::Command::new(&upstream).arg0(program).args(arguments).exec();
            format!("cannot run {}: {error}\n", upstream.display())
        }
        None => "this small image of bundle-unpacker has only `opm alpha bundle extract`\n\
                 help: for `opm serve` and the rest, use the image built with --target with-opm\n"
            .into(),
    };
    clap::Error::raw(clap::error::ErrorKind::InvalidSubcommand, message)
}

fn go_boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("give true or false"),
    }
}

/// Go takes the base from the prefix.
fn go_integer(text: &str) -> Result<u64, std::num::ParseIntError> {
    let text = text.replace('_', "").to_lowercase();
    let bases = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter();
    let mut prefixed = bases.filter_map(|(prefix, base)| Some((text.strip_prefix(prefix)?, base)));
    let (digits, base) = prefixed.find(|(digits, _)| !digits.is_empty()).unwrap_or((&text, 10));
    u64::from_str_radix(digits, base)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_read_as_go_reads_them() {
        let read = ["0", "1_000", "0X10", "010", "0b11"].map(|text| go_integer(text).unwrap());
        assert_eq!(read, [0, 1000, 16, 8, 3]);
    }

    #[test]
    fn the_last_debug_flag_decides() {
        let words = |line: &str| line.split(' ').map(Into::into).collect();
        let rewritten = |line| arguments(words(line)).unwrap().join(" ".as_ref());
        let moved = rewritten("opm --debug alpha bundle extract");
        assert_eq!(moved, "opm alpha bundle extract --debug --verbose");
        let undone = "opm alpha bundle extract --debug --debug=0";
        assert_eq!(rewritten(undone), undone);
    }
}
