//! What `opm alpha bundle extract` does: it fills an existing ConfigMap from a directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::task::spawn_blocking;

use crate::bundle::{Bundle, CheckOptions, Code, Files, Layout, Origin, Rules, Severity};
use crate::cli::context::Context;
use crate::cli::termination::Line;
use crate::cluster::Connection;
use crate::error::{ErrorKind, Result};
use crate::pack::{self, Encoding, PackOptions, Packed};
use crate::source::{self, Source};
use crate::store::Store;

/// opm and OLM pass over such a manifest, and the operator is then installed without it.
const LOSES_A_MANIFEST: [Code; 3] = [Code::UnparsableManifest, Code::NotText, Code::UnnamedObject];

pub struct Extract<'a> {
    pub context: &'a Context,
    pub connection: Connection,
    pub directory: PathBuf,
    /// The image that the files were copied from.
    pub image: Option<String>,
    pub configmap: String,
    pub gzip: bool,
    pub max_size: usize,
}

impl Extract<'_> {
    pub async fn run(&self) -> Result<()> {
        let source = self.source();
        let prepare = async {
            let files = self.read().await?;
            let bundle = self.check(&source, files).await?;
            self.pack(&source, bundle).await
        };
        // The store's error waits for the bundle's, which another attempt would not fix.
        let (packed, store) = tokio::try_join!(prepare, async { Ok(self.open_store().await) })?;
        for stored in store?.write(&self.configmap, &packed).await? {
            self.context.console.result(Line::Stored(stored))?;
        }
        Ok(())
    }

    /// In OLM's Job every bundle lies in /bundle/, so messages name the image.
    fn source(&self) -> Source {
        match self.image.as_deref().map(Source::image) {
            Some(Ok(image)) => image,
            _ => Source::directory(&self.directory),
        }
    }

    /// OLM's helper has moved the manifests to the usual folder, whatever the annotations say.
    async fn read(&self) -> Result<Files> {
        let directory = Path::new(".").join(&self.directory);
        spawn_blocking(move || source::read_directory(&directory, Some(&Layout::default()))).await?
    }

    async fn check(&self, source: &Source, files: Files) -> Result<Bundle> {
        let options = CheckOptions { lenient: true, ..CheckOptions::default() };
        let mut checked = spawn_blocking(move || files.check_by(Rules::Opm, &options)).await??;
        for finding in &mut checked.findings {
            if LOSES_A_MANIFEST.contains(&finding.code) {
                finding.severity = Severity::Error;
            }
        }
        if !checked.package.is_empty() {
            self.context.console.remember(Line::Package(checked.package.clone()));
        }
        let mut bundle = self.context.accept(source, checked)?;
        let digest = source.digest().map(str::to_owned);
        bundle.origin = Origin { image: self.image.clone(), digest, ..Origin::default() };
        Ok(bundle)
    }

    async fn pack(&self, source: &Source, bundle: Bundle) -> Result<Packed> {
        // The annotations are checked first, because the advice below would not help with them.
        pack::annotations::check_size(&bundle)?;
        let encoding = if self.gzip { None } else { Some(Encoding::Plain) };
        let options = PackOptions { encoding, max_size: self.max_size, split: false };
        let bundle = Arc::new(bundle);
        match self.context.pack(source, &bundle, options, &CheckOptions::default()).await {
            Err(error) if error.kind == ErrorKind::TooLarge => Err(error.help(self.size_advice())),
            result => result,
        }
    }

    /// The usual advice names flags that this command lacks.
    fn size_advice(&self) -> &'static str {
        if self.gzip {
            "shorten the largest files, or use `bundle-unpacker install`, which can split a bundle"
        } else {
            "pass -z to compress it"
        }
    }

    /// Like opm, this replaces whatever the ConfigMap holds, and never creates it.
    async fn open_store(&self) -> Result<Store> {
        let cluster = self.connection.open().await?.clone();
        let store = Store::in_cluster(cluster).force(true).must_exist();
        store.read_ahead(&self.configmap).await?;
        Ok(store)
    }
}
