//! The main job: `unpack` takes bundles from any source to ConfigMaps, or to a directory.
//!
//! Nothing is written unless every source is valid and fits.

mod args;
mod destination;

use std::pin::pin;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

pub use self::args::Args;
use self::destination::{Destination, OpenDestination, Prepared};
use super::context::{CONCURRENT_SOURCES, Context};
use crate::bundle::{Bundle, CheckOptions};
use crate::cli::failures::all_or_worst;
use crate::error::{Error, ErrorKind, Result};
use crate::oci::signature::Verification;
use crate::pack::Packed;
use crate::source::{Fetcher, Source};
use crate::text::in_mib;

/// All the ConfigMaps wait in memory until the last source is known to be valid. This is room for a
/// thousand usual bundles.
const MAX_PACKED_BYTES: usize = 128 << 20;

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let source_image = args.source_image()?;
    let extra_metadata = args.metadata.extra_metadata()?;
    let (loader, connection) = context.loader(&args.pull, &args.cluster)?;
    let sources = args.sources(&loader).await?;
    context.console.prints_objects.set(args.object_format().is_some());
    let destination =
        Destination { args: &args, sources: &sources, extra_metadata, connection, context };

    let mut check_options = args.lint.lenient(args.cluster.namespace.as_deref());
    // The lint gives only warnings here, so a lone bundle is linted while the API server stores it.
    // Several bundles would all have to stay in memory until then.
    check_options.skip_lint = sources.len() == 1 && args.writes_to_cluster();

    let fetcher = Fetcher::sharing(&loader);
    Unpack { args: &args, context, fetcher, check_options, source_image, destination }.run().await
}

struct Unpack<'a> {
    args: &'a Args,
    context: &'a Context,
    fetcher: Fetcher,
    check_options: CheckOptions,
    /// The image to record, for files that were mounted from one.
    source_image: Option<Source>,
    destination: Destination<'a>,
}

impl Unpack<'_> {
    async fn run(&self) -> Result<()> {
        let prepare = self.for_all_sources(async |source| {
            let files = self.fetcher.fetch(source).await?;
            let bundle = self.context.check(source, files, &self.check_options).await?;
            self.pack(source, bundle).await
        });
        // The cluster is asked for the InstallPlan and the ConfigMaps while the bundles are
        // fetched. If it refuses, there is no point in finishing the pulls.
        let (bundles, destination) = tokio::try_join!(prepare, self.destination.open())?;
        self.write(&destination, &bundles).await
    }

    /// Prepares a few sources at a time. Each source is tried, even if another has failed.
    async fn for_all_sources(
        &self,
        prepare: impl AsyncFn(&Source) -> Result<Prepared>,
    ) -> Result<Vec<Prepared>> {
        let sources = stream::iter(self.destination.sources);
        let mut pending = pin!(sources.map(|source| prepare(source)).buffered(CONCURRENT_SOURCES));
        let mut results = Vec::new();
        let mut packed_bytes = 0;
        while let Some(result) = pending.next().await {
            if let Ok(Prepared { packed: Some(packed), .. }) = &result {
                packed_bytes += packed.size();
            }
            if packed_bytes > MAX_PACKED_BYTES {
                return Err(too_many_sources());
            }
            results.push(result);
        }
        all_or_worst(results, "source", |error| self.context.report_failure(error))
    }

    async fn pack(&self, source: &Source, mut bundle: Bundle) -> Result<Prepared> {
        self.record_source_image(&mut bundle);
        let bundle = Arc::new(bundle);
        let packed = self.fit_to_destination(source, &bundle).await;
        // No write follows a failure, and the bundle's author still wants to see the warnings.
        if packed.is_err() {
            self.lint_if_put_off(source, &bundle).await?;
        }
        let is_only_source = self.destination.sources.len() == 1;
        Ok(Prepared { packed: packed?, bundle: is_only_source.then_some(bundle) })
    }

    /// Fails if the directory would refuse the bundle, or if it does not fit its ConfigMaps. It is
    /// not packed if only a directory is wanted, since that has no limit on its size.
    async fn fit_to_destination(
        &self,
        source: &Source,
        bundle: &Arc<Bundle>,
    ) -> Result<Option<Packed>> {
        self.destination.check_directory(bundle)?;
        if !self.args.needs_configmaps() {
            return Ok(None);
        }
        let options = self.args.storage.options();
        Ok(Some(self.context.pack(source, bundle, options, &self.check_options).await?))
    }

    async fn write(&self, destination: &OpenDestination<'_>, bundles: &[Prepared]) -> Result<()> {
        let write = destination.write(bundles);
        let ([source], [Prepared { bundle: Some(bundle), .. }]) =
            (self.destination.sources, bundles)
        else {
            return write.await;
        };
        let (written, linted) = tokio::join!(write, self.lint_if_put_off(source, bundle));
        written?;
        linted
    }

    async fn lint_if_put_off(&self, source: &Source, bundle: &Arc<Bundle>) -> Result<()> {
        if self.check_options.skip_lint {
            self.context.lint(source, bundle, &self.check_options).await?;
        }
        Ok(())
    }

    fn record_source_image(&self, bundle: &mut Bundle) {
        let Some(image) = &self.source_image else { return };
        bundle.origin.image = Some(image.to_string());
        let Some(digest) = image.digest() else { return };
        bundle.origin.digest = Some(digest.to_owned());
        let keys = self.args.source_verified_key.clone();
        if !keys.is_empty() {
            bundle.origin.verified = Some(Verification { digest: digest.to_owned(), keys });
        }
    }
}

fn too_many_sources() -> Error {
    let limit = in_mib(MAX_PACKED_BYTES);
    ErrorKind::TooLarge
        .because(format!("the sources together are past the limit of {limit} in ConfigMaps"))
        .help("unpack them in several runs")
}
