//! The flags of `opm alpha bundle extract`.

use std::env;
use std::path::PathBuf;

use clap::ArgAction;

use super::extract::Extract;
use super::go_flags;
use crate::cli::context::Context;
use crate::cli::pull_args::{SIGNATURE_POLICY, VERIFY_KEY};
use crate::cli::values;
use crate::cluster::{ClusterOptions, Connection};
use crate::error::{ErrorKind, Result};
use crate::pack::options::MAX_CONFIGMAP_BYTES;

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
    Extract(ExtractArgs),
}

#[derive(clap::Args, Debug)]
struct ExtractArgs {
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
    #[arg(short = 'l', long, value_name = "BYTES", default_value_t = MAX_CONFIGMAP_BYTES as u64, value_parser = go_flags::integer)]
    datalimit: u64,

    /// Compress the manifests, as hard as it takes to fit
    #[arg(short = 'z', long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = go_flags::boolean)]
    gzip: bool,

    /// The kubeconfig file; as for opm, $KUBECONFIG outranks it
    #[arg(short, long, value_name = "FILE")]
    kubeconfig: Option<String>,

    /// The same as --verbose
    #[arg(long = "debug", value_name = "BOOL", num_args = 0..=1, require_equals = true, value_parser = go_flags::boolean)]
    _debug: Option<Option<bool>>,

    /// Every opm command takes these three, and this one has no use for them
    #[arg(long = "use-http", aliases = ["skip-tls", "skip-tls-verify"], hide = true, num_args = 0..=1, require_equals = true, value_parser = go_flags::boolean)]
    _registry_flags: Option<Option<bool>>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Alpha::Bundle(Bundle::Extract(flags)) = self.command;
        refuse_signature_settings()?;
        let kubeconfig = match flags.kubeconfig {
            Some(file) if !file.is_empty() && !is_set("KUBECONFIG") => Some(PathBuf::from(file)),
            _ => None,
        };
        let cluster =
            ClusterOptions { namespace: Some(flags.namespace), kubeconfig, context: None };
        let extract = Extract {
            context,
            connection: Connection::new(cluster, context.deadline),
            directory: flags.manifestsdir.into(),
            image: env::var("CONTAINER_IMAGE").ok().filter(|image| !image.is_empty()),
            configmap: flags.configmapname,
            gzip: flags.gzip,
            max_size: flags.datalimit.try_into().unwrap_or(usize::MAX),
        };
        extract.run().await
    }
}

/// Whoever sets one of these expects a check that this command cannot make.
fn refuse_signature_settings() -> Result<()> {
    for name in [VERIFY_KEY, SIGNATURE_POLICY] {
        if is_set(name) {
            let message =
                format!("{name} is set, but opm's command is given files, which have no signature");
            return Err(ErrorKind::Unavailable
                .because(message)
                .help("the node pulls this image: require the signature in the node's policy"));
        }
    }
    Ok(())
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}
