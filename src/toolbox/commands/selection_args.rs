//! The flags that say which versions to take from a catalog, for a mirror or a new catalog.

use std::collections::HashSet;

use tokio::task::spawn_blocking;

use crate::catalog::ResolveContext;
use crate::cli::dependency_args::DependencyArgs;
use crate::cli::lint_args::LintArgs;
use crate::error::Result;
use crate::source::chosen::sources_of;
use crate::source::{Loader, Source, packages};
use crate::toolbox::catalog::{Operators, Selection, select};

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct SelectionArgs {
    /// Take every version that a package: source matches, in every channel if it names none
    #[arg(long)]
    all_versions: bool,

    #[command(flatten)]
    dependencies: DependencyArgs,
}

impl SelectionArgs {
    pub fn selection(self, lint: &LintArgs) -> Selection {
        Selection {
            all_versions: self.all_versions,
            with_dependencies: self.dependencies.with_dependencies,
            meets_cel_rules: lint.with_allowed_cel_rules(ResolveContext::default()).meets_cel_rules,
        }
    }

    /// Replaces the packages among the sources with the images of the chosen bundles.
    pub async fn pin(
        self,
        loader: &Loader,
        mut sources: Vec<Source>,
        lint: &LintArgs,
    ) -> Result<Vec<Source>> {
        let selection = self.selection(lint);
        let requests = Source::take_requests(&mut sources);
        if requests.is_empty() && !selection.with_dependencies {
            return Ok(sources);
        }

        let catalogs = loader.catalogs().await?;
        let given = if selection.with_dependencies {
            packages::operators_of(loader, &sources).await?
        } else {
            Vec::new()
        };
        let mut resolution = spawn_blocking(move || {
            select(&catalogs, &requests, &Operators { given, listed: Vec::new() }, selection)
        })
        .await??;
        // A bundle may be chosen in several channels.
        let mut seen = HashSet::new();
        resolution
            .choices
            .retain(|choice| seen.insert((choice.name.clone(), choice.image.clone())));
        Ok([sources_of(resolution)?, sources].concat())
    }
}
