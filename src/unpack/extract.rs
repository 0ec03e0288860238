//! What `opm alpha bundle extract` does: fill a ConfigMap that exists, from a directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::spawn_blocking;

use super::steps::{self, Observer};
use crate::bundle::{self, Code, Layout, Lint, Origin, Rules, Severity};
use crate::cluster::Connection;
use crate::error::{ErrorKind, Result};
use crate::pack::{self, Encoding, PackOptions, Packed};
use crate::source::{self, Source};
use crate::store::{self, FirstPart, Target};
use crate::termination::Line;

/// opm and OLM pass over such a manifest, and the operator is then installed without it.
const LOSES_A_MANIFEST: [Code; 3] = [Code::UnparsableManifest, Code::NotText, Code::UnnamedObject];

pub struct Extract {
    pub directory: PathBuf,
    /// The image that the files were copied from.
    pub image: Option<String>,
    pub configmap: String,
    pub gzip: bool,
    pub max_size: usize,
}

impl Extract {
    pub async fn run(self, connection: &Connection, observer: &dyn Observer) -> Result<()> {
        let first = async { FirstPart::read(connection.open().await?, &self.configmap).await };
        // Where both fail, the bundle's is the cause that another attempt will not fix.
        let (packed, first) = tokio::try_join!(self.pack(observer), first.map(Ok))?;
        let first = Some(first?);
        let name = self.configmap;
        let target = Target { name, force: true, must_exist: true, ..Target::default() };
        let changes = store::write(connection.open().await?, &packed, &target, first).await?;
        changes.into_iter().try_for_each(|stored| observer.wrote(Line::Stored(stored)))
    }

    async fn pack(&self, observer: &dyn Observer) -> Result<Packed> {
        // In OLM's Job every bundle lies in /bundle/, so messages name the image.
        let source = self.image.as_ref().and_then(|image| Source::image(image).ok());
        let source = source.unwrap_or_else(|| Source::directory(&self.directory));

        // OLM's helper has moved the manifests to the usual folder, whatever the annotations say.
        let directory = Path::new(".").join(&self.directory);
        let read = move || source::read_directory(&directory, Some(&Layout::default()));
        let check =
            move || bundle::check_by(Rules::Opm, &read()?).map(|it| Lint::default().apply(it));
        let mut checked = spawn_blocking(check).await??;
        for finding in &mut checked.findings {
            if LOSES_A_MANIFEST.contains(&finding.code) {
                finding.severity = Severity::Error;
            }
        }
        if !checked.package.is_empty() {
            observer.note(Line::Package(checked.package.clone()));
        }
        let mut bundle = steps::accept(checked, &source, observer)?;
        let digest = source.digest().map(Into::into);
        bundle.origin = Origin { image: self.image.clone(), digest, ..Origin::default() };

        // The advice below is for the files.
        pack::check_annotations(&bundle)?;
        let encoding = (!self.gzip).then_some(Encoding::Plain);
        let options = PackOptions { encoding, max_size: self.max_size, split: false };
        let packed =
            steps::pack(&Arc::new(bundle), options, &Lint::default(), &source, observer).await;
        packed.map_err(|error| match (error.kind, self.gzip) {
            (ErrorKind::TooLarge, false) => error.help("pass -z to compress it"),
            (ErrorKind::TooLarge, true) => error.help(
                "shorten the largest files, or use `bundle-unpacker install`, which can split a bundle",
            ),
            _ => error,
        })
    }
}
