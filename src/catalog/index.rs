//! Finds the bundles that meet a requirement, in the order in which OLM prefers them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;

use super::candidate::{Candidate, ChannelRef};
use super::model::Catalog;
use super::package::{Fault, Package};
use crate::error::{ErrorKind, Result};
use crate::olm::Predicate;
use crate::olm::api_kind::Gvk;
use crate::text::count;

/// A step is about one comparison, so this takes a second or two. Real catalogs need thousands.
const MAX_STEPS: usize = 20_000_000;

pub struct CatalogIndex<'a> {
    pub catalogs: &'a [Catalog],
    /// One table for each catalog, which is built when it is first needed.
    providers: Vec<OnceCell<Providers<'a>>>,
    /// The packages that might have met a requirement but have a fault, by name.
    pub faulty_packages: BTreeMap<&'a str, (&'a Package, &'a Fault)>,
    steps: usize,
}

/// The packages that provide each API in any of their versions.
type Providers<'a> = HashMap<&'a Gvk, Vec<&'a Package>>;

impl<'a> CatalogIndex<'a> {
    pub fn new(catalogs: &'a [Catalog]) -> Self {
        let providers = vec![OnceCell::new(); catalogs.len()];
        Self { catalogs, providers, faulty_packages: BTreeMap::new(), steps: 0 }
    }

    /// Counts work against the limit for one search.
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps <= MAX_STEPS {
            return Ok(());
        }
        let limit = count(MAX_STEPS, "step");
        Err(ErrorKind::TooLarge
            .because(format!(
                "gave up the search after {limit}: there may or may not be a solution"
            ))
            .help("narrow it, by naming a version of some of the packages that are required"))
    }

    /// The catalog of the bundle that has the requirement comes first, whatever its priority.
    pub fn candidates(
        &mut self,
        predicate: &Predicate,
        requirers_catalog: Option<&Catalog>,
    ) -> Result<Vec<Candidate<'a>>> {
        let mut searches = Vec::new();
        for (catalog, providers) in self.catalogs.iter().zip(&self.providers) {
            let packages = packages_to_search(catalog, providers, predicate);
            if requirers_catalog.is_some_and(|own| ptr::eq(own, catalog)) {
                searches.insert(0, (catalog, packages));
            } else {
                searches.push((catalog, packages));
            }
        }
        let mut found = Vec::new();
        // A bundle can be in several channels.
        let mut seen = HashSet::new();
        for (catalog, packages) in searches {
            let channels = self.usable_channels(catalog, &packages, predicate)?;
            for candidate in channels.into_iter().flat_map(ChannelRef::chain) {
                if predicate.admits(&candidate.bundle.operator.provides)
                    && seen.insert(ptr::from_ref(candidate.bundle))
                {
                    found.push(candidate);
                }
            }
        }
        Ok(found)
    }

    /// The default channels of all packages come before any other channel.
    fn usable_channels(
        &mut self,
        catalog: &'a Catalog,
        packages: &[&'a Package],
        predicate: &Predicate,
    ) -> Result<Vec<ChannelRef<'a>>> {
        let steps_per_bundle = predicate.leaves().len() + 1;
        let mut channels = Vec::new();
        for &package in packages {
            let entries: usize = package.channels.iter().map(|channel| channel.chain.len()).sum();
            self.spend(steps_per_bundle * (1 + entries.max(package.bundles.len())))?;
            match &package.fault {
                None => channels.extend(ChannelRef::all_of(catalog, package)),
                Some(fault) if package.might_meet(predicate) => {
                    self.faulty_packages.insert(&package.name, (package, fault));
                }
                Some(_) => {}
            }
        }
        let (mut ordered, others): (Vec<_>, Vec<_>) =
            channels.into_iter().partition(ChannelRef::is_default);
        ordered.extend(others);
        Ok(ordered)
    }
}

/// Gives the packages that might meet the predicate, sorted by name.
fn packages_to_search<'a>(
    catalog: &'a Catalog,
    providers: &OnceCell<Providers<'a>>,
    predicate: &Predicate,
) -> Vec<&'a Package> {
    match predicate {
        Predicate::Package(name, _) => match catalog.packages.get(name) {
            Some(package) => vec![package],
            None => Vec::new(),
        },
        Predicate::Api(api) => {
            let providers = providers.get_or_init(|| providers_in(catalog));
            providers.get(api).cloned().unwrap_or_default()
        }
        _ => catalog.packages.values().collect(),
    }
}

fn providers_in(catalog: &Catalog) -> Providers<'_> {
    let mut providers = Providers::new();
    for package in catalog.packages.values() {
        for api in package.bundles.values().flat_map(|bundle| &bundle.operator.provides.apis) {
            let packages = providers.entry(api).or_default();
            if packages.last().is_none_or(|last| last.name != package.name) {
                packages.push(package);
            }
        }
    }
    providers
}

impl Package {
    pub fn default_channel(&self) -> &str {
        self.channels.first().map_or("", |channel| &channel.name)
    }

    /// Whether a package with a fault could meet the predicate, as far as its readable parts show.
    pub fn might_meet(&self, predicate: &Predicate) -> bool {
        let names_this_package =
            |leaf: &Predicate| matches!(leaf, Predicate::Package(name, _) if *name == self.name);
        predicate.leaves().into_iter().any(names_this_package)
            || self.bundles.values().any(|bundle| predicate.admits(&bundle.operator.provides))
    }
}

impl ChannelRef<'_> {
    pub fn is_default(&self) -> bool {
        self.name() == self.package.default_channel()
    }
}
