//! `render`: the plain objects that run an operator, for a cluster with no OLM.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio::task::spawn_blocking;

use super::settings_args::SettingsArgs;
use crate::bundle::{Bundle, Code};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ObjectFormat;
use crate::cli::context::Context;
use crate::cli::dependency_args::DependencyArgs;
use crate::cli::lint_args::LintArgs;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::Result;
use crate::source::{Fetcher, Source};
use crate::store::directory::record::RecordedSource;
use crate::text::{count, printable};
use crate::toolbox::kustomization;
use crate::toolbox::olm::InstallMode;
use crate::toolbox::render::{self, CertProvider, RenderOptions, Rendered};
use crate::toolbox::settings::{Settings, SettingsChange};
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
#[command(mut_arg("namespace", |arg| arg.required(true).help("The namespace that the operator is to run in")))]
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
    settings: SettingsArgs,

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
        // clap requires the namespace.
        let namespace = self.cluster.namespace.clone().unwrap_or_default();
        let mut bundles = Vec::new();
        let mut configs = BTreeMap::new();
        let mut sources = Vec::new();
        for (_, mut bundle, change) in self.load(&namespace, context).await? {
            sources.push(RecordedSource::of(&bundle));
            let settings = change.over(Settings::default());
            settings.apply_to(&mut bundle)?;
            configs.insert(bundle.package().to_owned(), settings.config);
            bundles.push(bundle);
        }
        let options = RenderOptions {
            namespace: namespace.clone(),
            mode: self.install_mode,
            cert_provider: self.cert_provider,
            create_namespace: self.create_namespace,
            configs,
        };
        let format = self.output;
        let objects = spawn_blocking(move || render_as(format, &bundles, &options)).await??;

        if let Some(directory) = &self.output_dir {
            kustomization::write(&objects, sources, &namespace, directory, self.force)?;
            let objects = count(objects.len(), "object");
            let line = format!("{objects} written to {}", directory.display());
            return context.console.outcome(&printable(&line));
        }
        let texts = objects.into_iter().map(|object| object.text);
        match format {
            ObjectFormat::Yaml => context.console.documents(texts),
            ObjectFormat::Json => context.console.items(format, texts.map(Ok)),
        }
    }

    async fn load(
        &self,
        namespace: &str,
        context: &Context,
    ) -> Result<Vec<(Source, Bundle, SettingsChange)>> {
        let settings = self.settings.read()?;
        let sources = values::sources(&self.sources)?;
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let pinned =
            Source::distinct(self.dependencies.pin(&loader, sources.clone(), &self.lint).await?);
        let mut options = self.lint.strict(Some(namespace));
        options.without_olm = true;
        // Only OLM minds a CSV that is marked as a copy.
        options.allowed.push(Code::MarkedAsCopy);
        let bundles = context.load_all(&Fetcher::sharing(&loader), &pinned, &options).await?;
        Ok(settings.assign(&sources, pinned, bundles))
    }
}

fn render_as(
    format: ObjectFormat,
    bundles: &[Bundle],
    options: &RenderOptions,
) -> Result<Vec<Rendered>> {
    let objects = render::render(bundles, options, &|object| match format {
        ObjectFormat::Yaml => to_yaml(object),
        ObjectFormat::Json => format.item(object),
    })?;
    for warning in render::warnings(bundles)? {
        warning.warn();
    }
    Ok(objects)
}
