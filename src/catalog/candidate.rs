//! Lists the bundles that could answer a request, best first.

use std::collections::BTreeSet;

use semver::Version;

use super::blob::CatalogBundle;
use super::channel::{Channel, ChannelEntry};
use super::model::{Catalog, find_package};
use super::package::{Fault, Package};
use super::request::{Request, Versions};
use crate::error::{Error, ErrorKind, Result};
use crate::reason::Reason;
use crate::text::{nearest, printable};

/// How many versions are suggested on each side of a version that does not exist.
const NEAR_VERSIONS: usize = 3;

/// A channel, with the package and the catalog that it belongs to.
#[derive(Clone, Copy)]
pub struct ChannelRef<'a> {
    pub catalog: &'a Catalog,
    pub package: &'a Package,
    pub channel: &'a Channel,
}

/// A bundle, with the channel in which it was found.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub found_in: ChannelRef<'a>,
    pub bundle: &'a CatalogBundle,
}

impl<'a> ChannelRef<'a> {
    pub fn all_of(catalog: &'a Catalog, package: &'a Package) -> impl Iterator<Item = Self> {
        package.channels.iter().map(move |channel| Self { catalog, package, channel })
    }

    /// Gives the channels that `request` allows, best first. The result is never empty.
    pub fn all_for(catalogs: &'a [Catalog], request: &Request) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (catalog, package) in find_package(catalogs, &request.package)? {
            all.extend(Self::all_of(catalog, package));
        }
        let Some(wanted) = &request.channel else { return Ok(all) };
        if !all.iter().any(|channel| channel.name() == wanted) {
            let similar = nearest(wanted, all.iter().map(Self::name));
            let what = format!("package {} has no channel {wanted}", request.package);
            let error = ErrorKind::Unavailable
                .because(printable(&what))
                .reason(Reason::PackageNotFound)
                .help(format!("the nearest are {similar}"));
            return Err(package_fault(catalogs, request).unwrap_or(error));
        }
        all.retain(|channel| channel.name() == wanted);
        Ok(all)
    }

    pub fn name(&self) -> &'a str {
        &self.channel.name
    }

    pub fn candidate(self, entry: &ChannelEntry) -> Option<Candidate<'a>> {
        Some(Candidate { found_in: self, bundle: self.package.bundle(entry)? })
    }

    /// The bundles from the head on, without those that are skipped.
    pub fn chain(self) -> impl Iterator<Item = Candidate<'a>> {
        self.channel.chain.iter().filter_map(move |entry| self.candidate(entry))
    }

    /// All bundles of the channel, with those that are skipped at the end.
    pub fn all_bundles(self) -> impl Iterator<Item = Candidate<'a>> {
        self.channel.entries().filter_map(move |entry| self.candidate(entry))
    }

    pub fn has_any_of(self, versions: &Versions) -> bool {
        self.all_bundles().any(|candidate| versions.admit(candidate.version()))
    }
}

impl<'a> Candidate<'a> {
    /// Gives the bundles that `request` allows, best first. The result is never empty.
    pub fn all_for(catalogs: &'a [Catalog], request: &Request) -> Result<Vec<Self>> {
        let channels = ChannelRef::all_for(catalogs, request)?;
        let unskipped = channels.iter().copied().flat_map(ChannelRef::chain);
        let Some(versions) = &request.versions else { return Ok(unskipped.collect()) };
        let all = || channels.iter().copied().flat_map(ChannelRef::all_bundles);
        let is_admitted = |candidate: &Self| versions.admit(candidate.version());

        // The very version wins over its other builds, even if it is skipped.
        let mut found = Vec::new();
        if let Versions::Exactly(version) = versions {
            found = all().filter(|candidate| candidate.version() == version).collect();
        }
        if found.is_empty() {
            found = unskipped.filter(is_admitted).collect();
        }
        if found.is_empty() {
            found = all().filter(is_admitted).collect();
        }
        if found.is_empty() {
            return Err(no_such_version(catalogs, request, versions)?);
        }
        Ok(found)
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
    let every_channel =
        ChannelRef::all_for(catalogs, &Request { channel: None, ..request.clone() })?;
    let requested_channels = ChannelRef::all_for(catalogs, request)?;
    if let Some(fault) = package_fault(catalogs, request) {
        return Ok(fault);
    }

    let mut help = format!("the nearest are {}", nearest_versions(&requested_channels, wanted));
    let with_the_version = every_channel.iter().filter(|channel| channel.has_any_of(wanted));
    let names: Vec<_> = with_the_version.map(ChannelRef::name).collect();
    if !names.is_empty() {
        help += &format!("; the channels that have it are {}", names.join(", "));
    }
    let mut what = format!("package {} has no version {wanted}", request.package);
    if let Some(channel) = &request.channel {
        what = format!("channel {channel} of {what}");
    }
    Ok(ErrorKind::Unavailable
        .because(printable(&what))
        .reason(Reason::PackageNotFound)
        .help(printable(&help)))
}

fn nearest_versions(channels: &[ChannelRef<'_>], wanted: &Versions) -> String {
    let bundles = channels.iter().copied().flat_map(ChannelRef::all_bundles);
    let versions: BTreeSet<&Version> = bundles.map(|candidate| candidate.version()).collect();
    let target = match wanted {
        Versions::Exactly(version) => Some(version),
        Versions::Within(range) => range.first_bound(),
    };
    let lower = target.map_or(0, |target| versions.range::<&Version, _>(..target).count());
    let near =
        versions.iter().take(lower + NEAR_VERSIONS).skip(lower.saturating_sub(NEAR_VERSIONS));
    near.map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// A channel or version that was not found may be in a catalog that has the package with a fault.
fn package_fault(catalogs: &[Catalog], request: &Request) -> Option<Error> {
    let mut packages = catalogs.iter().filter_map(|catalog| catalog.packages.get(&request.package));
    packages.find_map(|package| package.fault.as_ref()).map(Fault::to_error)
}
