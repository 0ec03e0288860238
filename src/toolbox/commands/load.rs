//! Fetches and checks bundles for the toolbox's commands.

use crate::bundle::{Bundle, CheckOptions, Code};
use crate::cli::context::{Context, check_in_background};
use crate::cli::failures::all_or_worst;
use crate::error::Result;
use crate::source::{Fetcher, Source};

impl Context {
    /// Shows the findings of every source, even if an earlier one has failed.
    pub async fn load_all(
        &self,
        fetcher: &Fetcher,
        sources: &[Source],
        options: &CheckOptions,
    ) -> Result<Vec<Bundle>> {
        let mut results = Vec::new();
        for source in sources {
            results.push(match fetcher.fetch(source).await {
                Ok(files) => self.check(source, files, options).await,
                Err(error) => Err(error),
            });
        }
        all_or_worst(results, "source", |error| self.report_failure(error))
    }

    /// For a command that only reads the bundle. It shows only what keeps the bundle, or the list
    /// of its requirements, from being read.
    pub async fn load_quietly(&self, fetcher: &Fetcher, source: &Source) -> Result<Bundle> {
        let files = fetcher.fetch(source).await?;
        let options = CheckOptions { skip_lint: true, ..CheckOptions::default() };
        let mut checked = check_in_background(source, files, &options).await?;
        checked
            .findings
            .retain(|finding| finding.is_error() || finding.code == Code::MisplacedMetadata);
        self.accept(source, checked)
    }
}
