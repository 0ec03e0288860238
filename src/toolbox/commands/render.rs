//! `render`: the plain objects that run an operator, for a cluster with no OLM.

use std::path::PathBuf;

use tokio::task::spawn_blocking;

use crate::bundle::Code;
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ObjectFormat;
use crate::cli::context::Context;
use crate::cli::dependency_args::DependencyArgs;
use crate::cli::lint_args::LintArgs;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::{Error, Result, all_or_worst};
use crate::source::Source;
use crate::text::{count, printable};
use crate::toolbox::kustomization;
use crate::toolbox::olm::InstallMode;
use crate::toolbox::render::{self, CertProvider, RenderOptions};
use crate::unpack::{self, Observer};
use crate::yaml::to_yaml;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker render ./bundle -n demo --create-namespace | kubectl apply --server-side -f -

  # For Argo CD or Flux. Run it again to upgrade: your changes to kustomization.yaml stay
  bundle-unpacker render ./bundle -n demo --cert-provider cert-manager --output-dir apps/demo";

/// Print the plain objects that run an operator on a cluster with no OLM
///
/// It needs no cluster, and the same input gives the same bytes.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("namespace", |it| it.required(true).help("The namespace that the operator is to run in")))]
pub struct Args {
    #[arg(value_name = "SOURCE", required = true, help = values::SOURCE_HELP)]
    sources: Vec<String>,

    /// What the operator watches: AllNamespaces, OwnNamespace, SingleNamespace=NS or
    /// MultiNamespace=A,B [default: AllNamespaces if it is supported, else OwnNamespace]
    #[arg(long, value_name = "MODE")]
    install_mode: Option<InstallMode>,

    /// Who issues the certificates of webhooks and APIServices
    #[arg(long, value_name = "PROVIDER", value_enum)]
    cert_provider: Option<CertProvider>,

    /// Include the Namespace
    #[arg(long)]
    create_namespace: bool,

    /// YAML documents, or a List in JSON
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: ObjectFormat,

    /// Write a file for each object and a kustomization.yaml
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    output_dir: Option<PathBuf>,

    /// Overwrite and remove files in --output-dir although someone has added or edited them
    #[arg(long, requires = "output_dir")]
    force: bool,

    #[command(flatten)]
    dependencies: DependencyArgs,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pull: PullArgs,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let sources = self.sources.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let namespace = self.cluster.namespace.unwrap_or_default();
        let (mut lint, mut bundles) = (self.lint.refusing(Some(&namespace)), Vec::new());
        // It stops only OLM.
        lint.allowed.push(Code::MarkedAsCopy);
        lint.without_olm = true;
        let sources = self.dependencies.pin(&loader, sources, &self.lint).await?;
        for source in &Source::distinct(sources) {
            bundles.push(unpack::load(&loader, source, &lint, context).await);
        }
        let bundles = all_or_worst(bundles, "source", |error| context.failed(error))?;
        let options = RenderOptions {
            namespace: namespace.clone(),
            mode: self.install_mode,
            cert_provider: self.cert_provider,
            create_namespace: self.create_namespace,
        };
        let format = self.output;
        let objects = spawn_blocking(move || {
            let objects = render::render(&bundles, &options, &|json| match format {
                ObjectFormat::Yaml => to_yaml(json),
                ObjectFormat::Json => format.item(json),
            })?;
            render::warnings(&bundles)?.iter().for_each(Error::warn);
            Ok::<_, Error>(objects)
        });
        let objects = objects.await??;
        match (self.output_dir, format) {
            (Some(directory), _) => {
                kustomization::write(&objects, &namespace, &directory, self.force)?;
                let objects = count(objects.len(), "object");
                let line = format!("{objects} written to {}", directory.display());
                context.console.outcome(&printable(&line))
            }
            (_, ObjectFormat::Yaml) => {
                context.console.documents(objects.iter().map(|it| &*it.text))
            }
            (_, ObjectFormat::Json) => {
                context.console.items(format, objects.into_iter().map(|it| Ok(it.text)))
            }
        }
    }
}
