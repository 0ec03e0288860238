//! What every command is given, and the library's steps with their findings shown to the user.

use std::rc::Rc;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::cluster_args::ClusterArgs;
use super::console::Console;
use super::findings::{self, tally};
use super::log::{self, LogFormat};
use super::progress::Progress;
use super::pull_args::PullArgs;
use super::termination::Line;
use crate::bundle::{Bundle, CheckOptions, Checked, Files, Finding};
use crate::cluster::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::pack::{PackOptions, Packed};
use crate::retry::Deadline;
use crate::source::{Loader, Source};
use crate::text::{count, printable};

/// Enough to hide a registry's latency, and few enough to bound memory.
pub const CONCURRENT_SOURCES: usize = 4;

pub struct Context {
    pub deadline: Deadline,
    pub console: Rc<Console>,
    pub log_format: LogFormat,
}

impl Context {
    /// Neither the loader nor the connection asks a server before it is used.
    pub fn loader(
        &self,
        pull: &PullArgs,
        cluster: &ClusterArgs,
    ) -> Result<(Arc<Loader>, Connection)> {
        let connection = cluster.connection(self.deadline);
        let mut loader = Loader::new(pull.options(), connection.clone(), self.deadline)?;
        loader.progress = Progress::download_callback;
        Ok((Arc::new(loader), connection))
    }

    /// Runs [`Files::check_with`] and shows its findings. It fails if any of them is an error.
    pub async fn check(
        &self,
        source: &Source,
        files: Files,
        options: &CheckOptions,
    ) -> Result<Bundle> {
        self.accept(source, check_in_background(source, files, options).await?)
    }

    /// Shows the findings, and fails if any of them is an error.
    pub fn accept(&self, source: &Source, checked: Checked) -> Result<Bundle> {
        self.report_findings(source, &checked.findings);
        let bundle = match checked.bundle {
            Some(bundle) if !checked.findings.iter().any(Finding::is_error) => bundle,
            _ => {
                let message =
                    format!("{source} is not a valid bundle: {}", tally(&checked.findings));
                return Err(ErrorKind::Invalid.because(message));
            }
        };
        if let Some(unlisted) = bundle.unlisted_requirements().first() {
            let name = bundle.name();
            let message = format!("{name} requires {unlisted}, and its catalog does not say so");
            let help = "dependencies are resolved from the catalog's properties only";
            tracing::warn!(help, "{}", printable(&message));
        }
        Ok(bundle)
    }

    /// Runs the lint that a check has skipped, and shows its findings.
    pub async fn lint(
        &self,
        source: &Source,
        bundle: &Arc<Bundle>,
        options: &CheckOptions,
    ) -> Result<()> {
        let bundle = Arc::clone(bundle);
        let options = options.clone();
        let findings = spawn_blocking(move || bundle.lint(&options)).await?;
        self.report_findings(source, &findings);
        Ok(())
    }

    /// Runs [`Bundle::pack`], and shows its findings and the size.
    pub async fn pack(
        &self,
        source: &Source,
        bundle: &Arc<Bundle>,
        options: PackOptions,
        check_options: &CheckOptions,
    ) -> Result<Packed> {
        let input = Arc::clone(bundle);
        let packed = spawn_blocking(move || input.pack(options)).await?;
        let mut packed = packed.map_err(|error| error.context(source))?;
        packed.findings.retain(|finding| check_options.keeps(finding));
        self.report_findings(source, &packed.findings);

        let objects = count(bundle.objects().count(), "object");
        let summary =
            format!("{}: {objects} as {}", printable(bundle.name()), packed.fit.describe());
        tracing::info!("{summary}");
        self.console.remember(Line::Text(summary));
        Ok(packed)
    }

    /// Reports that one of several sources has failed. The others go on.
    pub fn report_failure(&self, error: &Error) {
        log::error(error);
        self.console.remember(Line::Text(error.message.clone()));
    }

    fn report_findings(&self, source: &Source, all: &[Finding]) {
        for finding in all {
            self.console.remember(Line::Finding(finding.into()));
            findings::log(self.log_format, source, finding);
        }
    }
}

/// Runs [`Files::check_with`] on another thread, so that other sources' requests go on meanwhile.
pub async fn check_in_background(
    source: &Source,
    files: Files,
    options: &CheckOptions,
) -> Result<Checked> {
    let options = options.clone();
    let checked = spawn_blocking(move || files.check_with(&options)).await?;
    checked.map_err(|error| error.context(source))
}
