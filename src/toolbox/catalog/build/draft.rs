//! The catalog that is being built. It hands each source to the draft of its package.

use std::collections::{BTreeMap, BTreeSet};

use super::package::{Kept, PackageDraft, names_in};
use super::rendered::RenderedBundle;
use crate::catalog::package::Package;
use crate::catalog::{Catalog, Choice};
use crate::error::Result;
use crate::toolbox::catalog::documents::Documents;

/// Where a channel's edges come from.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Each CSV's replaces, skips and skipRange, or each catalog's entries
    Replaces,
    /// Each version replaces the one before it
    Semver,
}

#[derive(Default)]
pub struct Draft {
    /// Documents of no package are under the empty name.
    packages: BTreeMap<String, PackageDraft>,
    /// What was decided for the user.
    pub notes: BTreeSet<String>,
}

impl Draft {
    /// Takes all of a catalog as it is. This comes first.
    pub fn add_base(&mut self, catalog: &Catalog, documents: &Documents) -> Result<()> {
        if let Some(fault) = catalog.faults().first() {
            return Err(fault.to_error());
        }
        for (name, documents) in documents {
            let draft = self.packages.entry(name.clone()).or_default();
            let empty = Package::default();
            let package = catalog.packages.get(name).unwrap_or(&empty);
            let kept =
                package.channels.iter().map(|channel| (channel.name.as_str(), names_in(channel)));
            draft.add_from_catalog(
                package,
                documents,
                &kept.collect(),
                &catalog.name,
                &mut self.notes,
            )?;
            draft.mark_untouched();
        }
        Ok(())
    }

    /// Takes those of `choices` that are from this catalog.
    pub fn add_choices(
        &mut self,
        catalog: &Catalog,
        documents: &Documents,
        choices: &[Choice],
    ) -> Result<()> {
        let mut by_package: BTreeMap<&String, Kept<'_>> = BTreeMap::new();
        for choice in choices.iter().filter(|choice| choice.catalog == catalog.name) {
            let kept = by_package.entry(&choice.package).or_default();
            kept.entry(&choice.channel).or_default().insert(&choice.name);
        }
        for (name, kept) in by_package {
            if let Some((package, documents)) = catalog.packages.get(name).zip(documents.get(name))
            {
                let draft = self.packages.entry(name.clone()).or_default();
                draft.add_from_catalog(
                    package,
                    documents,
                    &kept,
                    &catalog.name,
                    &mut self.notes,
                )?;
            }
        }
        Ok(())
    }

    /// The latest bundle of a package gives it its default channel and its icon.
    pub fn add_bundles(&mut self, mut bundles: Vec<RenderedBundle>) -> Result<()> {
        bundles.sort_by(|a, b| (&a.version, &a.source).cmp(&(&b.version, &b.source)));
        for bundle in bundles {
            self.packages.entry(bundle.package.clone()).or_default().add_rendered(bundle)?;
        }
        Ok(())
    }

    /// The source that a bundle came from.
    pub fn source_of(&self, bundle: &str) -> Option<&str> {
        self.packages.values().find_map(|package| package.source_of(bundle))
    }

    pub fn count_packages(&self) -> usize {
        self.packages.values().filter(|package| package.is_defined()).count()
    }

    pub fn count_bundles(&self) -> usize {
        self.packages.values().map(PackageDraft::count_bundles).sum()
    }

    /// Gives the text of each package's file, and under the empty name that of all other documents.
    /// The bundles' own text moves there.
    pub fn finish(&mut self, mode: Mode) -> Result<BTreeMap<String, String>> {
        let mut files: BTreeMap<String, String> = BTreeMap::new();
        for (name, package) in &mut self.packages {
            if mode == Mode::Semver {
                package.order_by_version();
            }
            package.settle_default_channel(name, &mut self.notes);
            let owner = if package.is_defined() { name.as_str() } else { "" };
            *files.entry(owner.into()).or_default() += &package.take_text()?;
        }
        Ok(files)
    }
}
