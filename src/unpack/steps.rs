//! From a source to a valid bundle, and on to its packed form.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use crate::bundle::{Bundle, Checked, Code, Finding, Lint};
use crate::error::{Error, ErrorKind, Result};
use crate::pack::{PackOptions, Packed};
use crate::source::{Loader, Source};
use crate::termination::Line;
use crate::text::{count, printable};

/// Is told of each thing as soon as it is known.
pub trait Observer {
    fn found(&self, source: &Source, findings: &[Finding]);
    fn packed(&self, summary: String);
    /// For the termination message alone.
    fn note(&self, line: Line);
    /// One of several sources failed, and the others go on.
    fn failed(&self, error: &Error);
    fn wrote(&self, result: Line) -> Result<()>;
}

pub async fn load(
    loader: &Loader,
    source: &Source,
    lint: &Lint,
    observer: &dyn Observer,
) -> Result<Bundle> {
    let lint = lint.clone();
    load_and(loader, source, observer, move |checked| lint.apply(checked)).await
}

/// For a caller that will [`lint`] it later, and takes that for warnings.
pub async fn load_unlinted(
    loader: &Loader,
    source: &Source,
    lint: &Lint,
    observer: &dyn Observer,
) -> Result<Bundle> {
    let lint = lint.clone();
    load_and(loader, source, observer, move |it| it.retaining(|it| lint.reports(it))).await
}

/// For a command that only reads the bundle: nothing is told but what keeps it, or a list of
/// its requirements, from being read.
pub async fn load_quietly(
    loader: &Loader,
    source: &Source,
    observer: &dyn Observer,
) -> Result<Bundle> {
    let matters = |finding: &Finding| finding.is_error() || finding.code == Code::MisplacedMetadata;
    load_and(loader, source, observer, move |checked| checked.retaining(matters)).await
}

async fn load_and(
    loader: &Loader,
    source: &Source,
    observer: &dyn Observer,
    revise: impl FnOnce(Checked) -> Checked + Send + 'static,
) -> Result<Bundle> {
    let files = loader.load(source).await?;
    let checked = spawn_blocking(move || files.check().map(revise)).await?;
    accept(checked.map_err(|error| error.context(source))?, source, observer)
}

pub async fn lint(
    bundle: &Arc<Bundle>,
    lint: &Lint,
    source: &Source,
    observer: &dyn Observer,
) -> Result<()> {
    let (bundle, lint) = (Arc::clone(bundle), lint.clone());
    observer.found(source, &spawn_blocking(move || lint.findings(&bundle)).await?);
    Ok(())
}

/// Fails if any finding is an error.
pub fn accept(checked: Checked, source: &Source, observer: &dyn Observer) -> Result<Bundle> {
    observer.found(source, &checked.findings);
    let message = format!("{source} is not a valid bundle: {}", tally(&checked.findings));
    let is_valid = !checked.findings.iter().any(Finding::is_error);
    let bundle = checked.bundle.filter(|_| is_valid);
    let bundle = bundle.ok_or_else(|| ErrorKind::Invalid.because(message))?;
    if let Some(unlisted) = bundle.unlisted_requirements().first() {
        let what =
            format!("{} requires {unlisted}, and its catalog does not say so", bundle.name());
        tracing::warn!(
            help = "dependencies are chosen by the catalog's word alone",
            "{}",
            printable(&what)
        );
    }
    Ok(bundle)
}

pub async fn pack(
    bundle: &Arc<Bundle>,
    options: PackOptions,
    lint: &Lint,
    source: &Source,
    observer: &dyn Observer,
) -> Result<Packed> {
    let input = Arc::clone(bundle);
    let packed = spawn_blocking(move || input.pack(options)).await?;
    let mut packed = packed.map_err(|error| error.context(source))?;
    packed.findings.retain(|finding| lint.reports(finding));
    observer.found(source, &packed.findings);
    let (name, objects) = (printable(bundle.name()), count(bundle.objects().count(), "object"));
    observer.packed(format!("{name}: {objects} as {}", packed.fit.describe()));
    Ok(packed)
}

/// `2 errors, 1 warning`, or nothing.
pub fn tally(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let counts = [(errors, "error"), (findings.len() - errors, "warning")].into_iter();
    let counts = counts.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun));
    counts.collect::<Vec<_>>().join(", ")
}
