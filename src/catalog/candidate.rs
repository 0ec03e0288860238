//! The bundles that could answer a request, best first.

use std::collections::BTreeSet;

use semver::Version;

use super::blob::Bundle;
use super::channel::{Channel, Entry};
use super::model::{Catalog, find_package};
use super::package::Package;
use super::request::{Request, Versions};
use crate::error::{Error, ErrorKind, Result};
use crate::text::{nearest, printable};

/// On each side of one that does not exist.
const NEAR_VERSIONS: usize = 3;

/// A channel, and where it lies.
#[derive(Clone, Copy)]
pub struct Home<'a> {
    pub catalog: &'a Catalog,
    pub package: &'a Package,
    pub channel: &'a Channel,
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub home: Home<'a>,
    pub bundle: &'a Bundle,
}

impl<'a> Home<'a> {
    pub fn all_of(catalog: &'a Catalog, package: &'a Package) -> impl Iterator<Item = Self> {
        package.channels.iter().map(move |channel| Self { catalog, package, channel })
    }

    /// The channels that `request` allows, best first. There is at least one.
    pub fn all_for(catalogs: &'a [Catalog], request: &Request) -> Result<Vec<Self>> {
        let packages = find_package(catalogs, &request.package)?;
        let all =
            Vec::from_iter(packages.iter().flat_map(|(catalog, it)| Self::all_of(catalog, it)));
        let Some(wanted) = &request.channel else { return Ok(all) };
        let found = Vec::from_iter(all.iter().copied().filter(|it| it.channel.name == *wanted));
        if found.is_empty() {
            let near = nearest(wanted, all.iter().map(|it| &*it.channel.name));
            let what = format!("package {} has no channel {wanted}", request.package);
            let error = ErrorKind::Unavailable.because(printable(&what));
            return Err(or_fault(catalogs, request, error.help(format!("the nearest are {near}"))));
        }
        Ok(found)
    }

    pub fn candidate(self, entry: &Entry) -> Option<Candidate<'a>> {
        Some(Candidate { home: self, bundle: self.package.bundle(entry)? })
    }

    pub fn chain(self) -> impl Iterator<Item = Candidate<'a>> {
        self.channel.chain.iter().filter_map(move |entry| self.candidate(entry))
    }

    /// The skipped ones too.
    pub fn entries(self) -> impl Iterator<Item = Candidate<'a>> {
        self.channel.entries().filter_map(move |entry| self.candidate(entry))
    }
}

impl<'a> Candidate<'a> {
    /// There is at least one.
    pub fn all_for(catalogs: &'a [Catalog], request: &Request) -> Result<Vec<Self>> {
        let homes = Home::all_for(catalogs, request)?;
        let suits = |it: &Self| request.versions.as_ref().is_none_or(|all| all.admit(it.version()));
        let mut found = Vec::new();
        if let Some(Versions::Exactly(version)) = &request.versions {
            found.extend(
                homes.iter().flat_map(|it| it.entries()).filter(|it| it.version() == version),
            );
        }
        if found.is_empty() {
            found.extend(homes.iter().flat_map(|it| it.chain()).filter(suits));
        }
        if found.is_empty() {
            found.extend(homes.iter().flat_map(|it| it.entries()).filter(suits));
        }
        match &request.versions {
            Some(versions) if found.is_empty() => {
                Err(no_such_version(catalogs, request, versions)?)
            }
            _ => Ok(found),
        }
    }

    pub fn version(&self) -> &'a Version {
        &self.bundle.operator.provides.version
    }
}

pub fn no_such_version(
    catalogs: &[Catalog],
    request: &Request,
    wanted: &Versions,
) -> Result<Error> {
    let everywhere = Home::all_for(catalogs, &Request { channel: None, ..request.clone() })?;
    let holders =
        everywhere.iter().filter(|home| home.entries().any(|it| wanted.admit(it.version())));
    let holders = Vec::from_iter(holders.map(|it| &*it.channel.name)).join(", ");

    let homes = Home::all_for(catalogs, request)?;
    let all = BTreeSet::from_iter(homes.iter().flat_map(|it| it.entries()).map(|it| it.version()));
    let lower = match wanted {
        Versions::Exactly(version) => all.iter().filter(|it| **it < version).count(),
        Versions::Within(range) => all.iter().filter(|it| Some(**it) < range.first_bound()).count(),
    };
    let near = all.iter().take(lower + NEAR_VERSIONS).skip(lower.saturating_sub(NEAR_VERSIONS));
    let near = Vec::from_iter(near.map(|it| it.to_string())).join(", ");
    let help = match holders.as_str() {
        "" => format!("the nearest are {near}"),
        _ => format!("the nearest are {near}; the channels that have it are {holders}"),
    };
    let channel =
        request.channel.as_ref().map(|it| format!("channel {it} of ")).unwrap_or_default();
    let what = format!("{channel}package {} has no version {wanted}", request.package);
    Ok(or_fault(
        catalogs,
        request,
        ErrorKind::Unavailable.because(printable(&what)).help(printable(&help)),
    ))
}

/// What was not found may be in a catalog that has the package with a fault.
fn or_fault(catalogs: &[Catalog], request: &Request, not_found: Error) -> Error {
    let fault = catalogs.iter().find_map(|it| it.packages.get(&request.package)?.fault.clone());
    fault.unwrap_or(not_found)
}
