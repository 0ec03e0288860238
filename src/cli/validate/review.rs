//! Gathers all the findings about one source.

use futures_util::future::LocalBoxFuture;
use tokio::task::spawn_blocking;

use super::names::{CsvNames, Release};
use crate::bundle::{Bundle, CheckOptions, Code, Files, Finding, Lookalike};
use crate::cli::context::check_in_background;
use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::pack::size::Fit;
use crate::pack::{self, PackOptions};
use crate::source::{Loader, Source};

/// Has the API server check a bundle's objects. The toolbox supplies this for `--server`.
pub type ServerCheck =
    for<'a> fn(&'a Cluster, &'a Bundle) -> LocalBoxFuture<'a, Result<Vec<Finding>>>;

/// Checks a source as a catalog, and gives `None` if it is none. The toolbox supplies this.
pub type CatalogCheck =
    for<'a> fn(&'a Loader, &'a Source) -> LocalBoxFuture<'a, Result<Option<Vec<Finding>>>>;

pub struct Validator<'a> {
    pub loader: &'a Loader,
    pub catalog_check: Option<CatalogCheck>,
    pub check_options: CheckOptions,
    pub pack_options: PackOptions,
    pub server: Option<(&'a Cluster, ServerCheck)>,
}

/// All that is known of a source that could be read.
pub struct Review {
    pub source: Source,
    pub findings: Vec<Finding>,
    pub fit: Option<Fit>,
    release: Option<Release>,
}

impl Validator<'_> {
    pub async fn review(&self, typed: &str) -> Result<Review> {
        let source = typed.parse()?;
        let files = self.loader.load(&source).await;
        if may_be_catalog(&source, &files)
            && let Some(check) = self.catalog_check
            && let Some(findings) = check(self.loader, &source).await?
        {
            let mut review = Review { source, findings: Vec::new(), fit: None, release: None };
            self.add(&mut review, findings);
            return Ok(review);
        }
        let checked = check_in_background(&source, files?, &self.check_options).await?;

        let pack_options = self.pack_options;
        let measure = move || {
            let bundle = checked.storable_bundle();
            let size = bundle.map(|bundle| pack::findings::size_findings(bundle, pack_options));
            (size, bundle.and_then(Release::of), checked)
        };
        let (size, release, checked) = spawn_blocking(measure).await?;
        let (size_findings, fit) = size.unwrap_or_default();

        let mut review = Review { source, findings: checked.findings, fit, release };
        self.add(&mut review, size_findings);
        // The server would only repeat an error that we have found already.
        if let Some((cluster, check)) = self.server
            && let Some(bundle) = &checked.bundle
            && !review.has_errors()
        {
            let findings = check(cluster, bundle).await;
            let findings = findings.map_err(|error| error.context(&review.source))?;
            self.add(&mut review, findings);
        }
        Ok(review)
    }

    /// Compares the review's bundle with those of the sources before it.
    pub fn check_name<'s>(&self, typed: &'s str, review: &mut Review, names: &mut CsvNames<'s>) {
        if let Some(finding) = review.release.take().and_then(|release| names.add(typed, release)) {
            self.add(review, vec![finding]);
        }
    }

    fn add(&self, review: &mut Review, mut findings: Vec<Finding>) {
        findings.retain(|finding| self.check_options.keeps(finding));
        review.findings.append(&mut findings);
    }
}

/// An image says by its label that it is a catalog. On disk, a catalog is any files that are no bundle.
fn may_be_catalog(source: &Source, files: &Result<Files>) -> bool {
    match (files, source.as_directory()) {
        (Ok(files), None) => {
            files.resembles == Some(Lookalike::Catalog) && files.manifests.is_empty()
        }
        (Ok(files), Some(_)) => files.annotations.is_none() && files.manifests.is_empty(),
        (Err(_), path) => path.is_some_and(|path| path.exists() && !path.is_dir()),
    }
}

impl Review {
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }

    pub fn failure(&self, strict: bool) -> Option<ErrorKind> {
        let failing = self.findings.iter().filter(|finding| strict || finding.is_error());
        ErrorKind::worst(failing.map(|finding| match finding.code {
            Code::TooLarge => ErrorKind::TooLarge,
            _ => ErrorKind::Invalid,
        }))
    }
}
