//! Finds the bundles that meet a requirement, in the order in which OLM prefers them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::candidate::{Candidate, Home};
use super::model::Catalog;
use super::package::Package;
use crate::error::{Error, ErrorKind, Result};
use crate::olm::{Gvk, Predicate};
use crate::text::count;

/// A step is about one comparison, so this takes a second or two. Real catalogs need thousands.
const MAX_STEPS: usize = 20_000_000;

pub struct Index<'a> {
    pub catalogs: &'a [Catalog],
    /// For each catalog.
    providers: Vec<OnceCell<Providers<'a>>>,
    /// By name, the packages that a fault kept from being considered.
    pub passed_over: BTreeMap<&'a str, (&'a Package, &'a Error)>,
    steps: usize,
}

type Providers<'a> = HashMap<&'a Gvk, Vec<&'a Package>>;

impl<'a> Index<'a> {
    pub fn new(catalogs: &'a [Catalog]) -> Self {
        let providers = vec![OnceCell::new(); catalogs.len()];
        Self { catalogs, providers, passed_over: BTreeMap::new(), steps: 0 }
    }

    /// All the work of one search counts here.
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps <= MAX_STEPS {
            return Ok(());
        }
        Err(ErrorKind::TooLarge
            .because(format!(
                "gave up the search after {}: there may or may not be a solution",
                count(MAX_STEPS, "step")
            ))
            .help("narrow it, by naming a version of some of the packages that are required"))
    }

    /// The requirer's `own` catalog comes first, whatever its priority.
    pub fn candidates(
        &mut self,
        predicate: &Predicate,
        own: Option<&Catalog>,
    ) -> Result<Vec<Candidate<'a>>> {
        let is_own = |catalog: &Catalog| own.is_some_and(|own| std::ptr::eq(own, catalog));
        let (first, rest): (Vec<_>, Vec<_>) =
            self.catalogs.iter().zip(&self.providers).partition(|(it, _)| is_own(it));
        let packages = first
            .into_iter()
            .chain(rest)
            .map(|(it, providers)| (it, packages(it, providers, predicate)));
        let (mut found, mut seen, size) = (Vec::new(), HashSet::new(), predicate.leaves().len());
        for (catalog, packages) in Vec::from_iter(packages) {
            let mut homes = Vec::new();
            for package in packages {
                let entries: usize = package.channels.iter().map(|it| it.chain.len()).sum();
                self.spend((size + 1) * (1 + entries.max(package.bundles.len())))?;
                match &package.fault {
                    None => homes.extend(Home::all_of(catalog, package)),
                    Some(fault) if package.might_meet(predicate) => {
                        self.passed_over.insert(&package.name, (package, fault));
                    }
                    Some(_) => {}
                }
            }
            // The default channels of all packages come before any other channel.
            let (defaults, others): (Vec<_>, Vec<_>) =
                homes.into_iter().partition(|it| it.channel.name == it.package.default_channel());
            let all = defaults.into_iter().chain(others).flat_map(Home::chain);
            let suitable = all.filter(|it| predicate.admits(&it.bundle.operator.provides));
            found.extend(suitable.filter(|it| seen.insert(std::ptr::from_ref(it.bundle))));
        }
        Ok(found)
    }
}

/// Those that are worth a look, by name.
fn packages<'a>(
    catalog: &'a Catalog,
    providers: &OnceCell<Providers<'a>>,
    predicate: &Predicate,
) -> Vec<&'a Package> {
    match predicate {
        Predicate::Package(name, _) => catalog.packages.get(name).into_iter().collect(),
        Predicate::Api(api) => {
            providers.get_or_init(|| providers_in(catalog)).get(api).cloned().unwrap_or_default()
        }
        _ => catalog.packages.values().collect(),
    }
}

fn providers_in(catalog: &Catalog) -> Providers<'_> {
    let mut providers = Providers::new();
    for package in catalog.packages.values() {
        for api in package.bundles.values().flat_map(|it| &it.operator.provides.apis) {
            let all = providers.entry(api).or_default();
            if all.last().is_none_or(|last| last.name != package.name) {
                all.push(package);
            }
        }
    }
    providers
}
