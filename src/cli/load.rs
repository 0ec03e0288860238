//! The steps that the commands share: from what was typed to a valid bundle, and on to ConfigMaps.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::{Context, findings, log_error};
use crate::bundle::{self, Bundle, Checked};
use crate::error::{Error, ErrorKind, Result};
use crate::pack::{self, Origin, PackOptions, Packed};
use crate::source::{Fetched, Fetcher, Source};
use crate::text::count;

#[derive(Clone, Debug)]
pub struct Loaded {
    pub bundle: Bundle,
    pub origin: Origin,
}

/// Fetches and validates a bundle, and shows its findings.
pub async fn load(fetcher: &Fetcher, source: &Source, context: &Context) -> Result<Loaded> {
    let Fetched { files, image, digest } = fetcher.fetch(source).await?;
    let checked = spawn_blocking(move || bundle::check(&files)).await?;
    let bundle = accept(checked.map_err(|error| error.context(source))?, source, context)?;
    Ok(Loaded { bundle, origin: Origin { image, digest } })
}

/// Shows the findings, and fails if any is an error.
pub fn accept(checked: Checked, source: &Source, context: &Context) -> Result<Bundle> {
    findings::report(context, source, &checked.findings);
    checked.bundle.ok_or_else(|| {
        ErrorKind::Invalid.because(format!(
            "{source} is not a valid bundle: {}",
            findings::tally(&checked.findings)
        ))
    })
}

/// Packs a bundle, and says in which form and whether that was close.
pub async fn pack(
    loaded: Arc<Loaded>,
    options: PackOptions,
    source: &Source,
    context: &Context,
) -> Result<Packed> {
    let input = Arc::clone(&loaded);
    let packed = spawn_blocking(move || pack::pack(&input.bundle, &input.origin, options)).await?;
    let packed = packed.map_err(|error| error.context(source))?;
    findings::report(context, source, packed.fit.warning(&loaded.bundle).as_slice());
    let objects = count(loaded.bundle.objects().count(), "object");
    let summary = format!(
        "{}: {objects} as {}",
        crate::text::printable(loaded.bundle.csv_name()),
        packed.fit.describe()
    );
    tracing::info!("{summary}");
    context.console.remember(&summary);
    Ok(packed)
}

/// All the values, or one error that speaks for every failure. Each of several is shown first.
pub fn all_or_worst<T>(results: Vec<Result<T>>, noun: &str, context: &Context) -> Result<Vec<T>> {
    let total = results.len();
    let (mut values, mut errors) = (Vec::new(), Vec::<Error>::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(error) if total == 1 => return Err(error),
            Err(error) => errors.push(error),
        }
    }
    for error in &errors {
        log_error(error);
        context.console.remember(&error.message);
    }
    match ErrorKind::worst(errors.iter().map(|error| error.kind)) {
        Some(kind) => {
            Err(kind.because(format!("{} of {} failed", errors.len(), count(total, noun))))
        }
        None => Ok(values),
    }
}
