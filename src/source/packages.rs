//! Puts images in the place of packages, for a command that must know all its sources at the start.

use tokio::task::spawn_blocking;

use super::address::Source;
use super::chosen::sources_of;
use super::loader::Loader;
use crate::bundle::{Code, Files, Rules};
use crate::catalog::{self, Resolution, ResolveContext};
use crate::error::Result;
use crate::olm::Operator;

/// With `dependencies`, it adds the bundles that are required and not present.
pub async fn pin(
    loader: &Loader,
    mut sources: Vec<Source>,
    dependencies: Option<ResolveContext>,
) -> Result<Vec<Source>> {
    let Some(present) = dependencies else {
        for source in sources.iter_mut().filter(|it| it.request().is_some()) {
            *source = loader.pin(source).await?;
        }
        return Ok(sources);
    };
    let chosen = sources_of(resolve(loader, &sources, present).await?)?;
    sources.retain(|it| it.request().is_none());
    Ok([chosen, sources].concat())
}

/// The bundles for the packages among `sources`, and for what any of them requires.
pub async fn resolve(
    loader: &Loader,
    sources: &[Source],
    mut present: ResolveContext,
) -> Result<Resolution> {
    let catalogs = loader.catalogs().await?;
    for source in sources.iter().filter(|it| it.request().is_none()) {
        // It is read again when its turn comes, so that any number of them fit in memory.
        let files = loader.load(source).await?;
        let operator = spawn_blocking(move || operator_of(&files));
        present.given.push(operator.await?.map_err(|error| error.context(source))?);
    }
    let requests = Vec::from_iter(sources.iter().filter_map(Source::request).cloned());
    spawn_blocking(move || catalog::resolve(&catalogs, &requests, present)).await?
}

fn operator_of(files: &Files) -> Result<Operator> {
    let checked = files.check_without_lint(Rules::Ours)?;
    let unread = [Code::MisplacedMetadata, Code::LeftoverFile, Code::StrayInMetadata];
    for unread in checked.findings.iter().filter(|finding| unread.contains(&finding.code)) {
        tracing::warn!(help = unread.remedy(), "{unread}");
    }
    checked.into_bundle()?.as_operator()
}
