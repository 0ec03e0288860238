//! What `validate` does with a source that is a catalog.

use std::path::Path;

use tokio::task::spawn_blocking;

use super::check::{Mistake, check};
use crate::bundle::{Code, Finding, FindingCounts, Location};
use crate::error::Result;
use crate::source::select::CATALOG_FILES;
use crate::source::{Loader, Source};

/// Returns `None` if neither a document nor the name of a file says that the source is a catalog.
pub async fn findings(loader: &Loader, source: &Source) -> Result<Option<Vec<Finding>>> {
    let (catalog, documents) = loader.read_whole_catalog(source).await?;
    let faults = catalog.stray_faults.iter().filter_map(|fault| fault.place.as_ref());
    let mut places = faults.chain(catalog.documents.iter().map(|(place, _)| place));
    let is_empty = catalog.packages.is_empty();
    if is_empty
        && !places
            .any(|place| CATALOG_FILES.contains(&place.path.rsplit('/').next().unwrap_or_default()))
    {
        return Ok(None);
    }
    let mistakes = spawn_blocking(move || check(&catalog, &documents)).await??;

    let mut counts = FindingCounts::default();
    let mut findings = Vec::new();
    for mistake in mistakes {
        if counts.count(mistake.code) {
            findings.push(to_finding(mistake, source.as_directory()));
        }
    }
    if is_empty && !findings.iter().any(Finding::is_error) {
        let finding =
            Finding::new(Code::InvalidCatalog, Location::folder(""), "the catalog has no package");
        findings.push(
            finding.with_remedy("add an olm.package; a template must be rendered with opm first"),
        );
    }
    findings.sort_by(Finding::by_location);
    findings.extend(counts.omissions());
    Ok(Some(findings))
}

fn to_finding(mistake: Mistake, directory: Option<&Path>) -> Finding {
    let mut location = Location::folder("");
    if let Some(place) = mistake.place {
        let path = Path::new(&*place.path);
        let root =
            directory.map(|root| if root == path { root.parent().unwrap_or(root) } else { root });
        let file = root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path);
        location = Location { line: Some(place.line), ..Location::file(&file.to_string_lossy()) };
    }
    let finding = Finding::new(mistake.code, location, mistake.message);
    match mistake.help {
        Some(help) => finding.with_remedy(help),
        None => finding,
    }
}
