//! Replaces packages by their images, for a command that must know all its sources at the start.

use tokio::task::spawn_blocking;

use super::address::Source;
use super::chosen::sources_of;
use super::loader::Loader;
use crate::bundle::{Code, Files, Rules};
use crate::catalog::{self, Resolution, ResolveContext};
use crate::error::Result;
use crate::olm::Operator;

/// The findings about files that OLM does not read, and whose requirements are therefore missing.
const UNREAD_METADATA: [Code; 3] =
    [Code::MisplacedMetadata, Code::LeftoverFile, Code::StrayInMetadata];

/// If `dependencies` is given, this also adds the bundles that the sources require and that are not
/// present in that context.
pub async fn pin(
    loader: &Loader,
    mut sources: Vec<Source>,
    dependencies: Option<ResolveContext>,
) -> Result<Vec<Source>> {
    let Some(present) = dependencies else {
        for source in sources.iter_mut().filter(|source| source.request().is_some()) {
            *source = loader.pin(source).await?;
        }
        return Ok(sources);
    };
    let chosen = sources_of(resolve(loader, &sources, present).await?)?;
    sources.retain(|source| source.request().is_none());
    Ok([chosen, sources].concat())
}

/// Chooses the bundles for the packages among `sources`, and for what any source requires.
pub async fn resolve(
    loader: &Loader,
    sources: &[Source],
    mut present: ResolveContext,
) -> Result<Resolution> {
    let catalogs = loader.catalogs().await?;
    present.given.extend(operators_of(loader, sources).await?);
    let requests: Vec<_> = sources.iter().filter_map(Source::request).cloned().collect();
    spawn_blocking(move || catalog::resolve(&catalogs, &requests, present)).await?
}

/// What each of the sources that is not a package provides and requires.
pub async fn operators_of(loader: &Loader, sources: &[Source]) -> Result<Vec<Operator>> {
    let mut operators = Vec::new();
    for source in sources.iter().filter(|source| source.request().is_none()) {
        // We drop these files and the command loads them again, so that any number of sources fit
        // in memory.
        let files = loader.load(source).await?;
        let operator = spawn_blocking(move || operator_of(&files));
        operators.push(operator.await?.map_err(|error| error.context(source))?);
    }
    Ok(operators)
}

fn operator_of(files: &Files) -> Result<Operator> {
    let checked = files.check_without_lint(Rules::Standard)?;
    for finding in &checked.findings {
        if UNREAD_METADATA.contains(&finding.code) {
            tracing::warn!(help = finding.remedy(), "{finding}");
        }
    }
    checked.into_bundle()?.as_operator()
}
