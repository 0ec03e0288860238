//! A package, put together from its blobs and checked.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use semver::Version;

use super::blob::{Blob, Bundle, Deprecation};
use super::channel::{Channel, Entry};
use crate::error::{Error, ErrorKind, Result};
use crate::names::is_dns_label;
use crate::olm::{Predicate, is_range};
use crate::text::printable;

/// A slip that is copied from entry to entry would fill the screen.
const MAX_SLIPS_SHOWN: usize = 5;

#[derive(Debug, Default)]
pub struct Package {
    pub name: String,
    /// The default channel, and then the others by name. OLM prefers them in this order.
    pub channels: Vec<Channel>,
    pub bundles: BTreeMap<String, Box<Bundle>>,
    pub deprecation: Option<String>,
    /// With one, the rest may be incomplete, and nothing is chosen from it.
    pub fault: Option<Error>,
    /// By bundle, where there is a skipRange that OLM cannot read.
    bad_skip_ranges: BTreeMap<String, Place>,
    /// The same for a requirement.
    pub(super) bad_requirements: BTreeMap<String, Place>,
}

/// A file and a line.
#[derive(Clone, Debug)]
pub struct Place(pub Arc<str>, pub usize);

impl Place {
    pub fn blame(&self, error: Error) -> Error {
        error.context(format!("{}:{}", printable(&self.0), self.1))
    }

    fn invalid(&self, message: String) -> Error {
        self.blame(ErrorKind::Invalid.because(printable(&message)))
    }
}

impl Package {
    /// `fault` is that of a document which could not be read, and outranks what its loss causes.
    pub fn new(name: String, blobs: Vec<(Place, Blob)>, mut fault: Option<Error>) -> Self {
        let mut parts = Parts::default();
        let mut package = Self { name, ..Self::default() };
        for (place, blob) in blobs {
            fault = fault.or(parts.add(&mut package, place, blob).err());
        }
        package.fault = fault.or_else(|| parts.join(&mut package).err());
        package
    }

    pub fn default_channel(&self) -> &str {
        self.channels.first().map_or("", |channel| &channel.name)
    }

    /// As far as can be told of a package with a fault.
    pub fn might_meet(&self, predicate: &Predicate) -> bool {
        let is_named =
            |it: &&Predicate| matches!(it, Predicate::Package(name, _) if *name == self.name);
        predicate.leaves().iter().any(is_named)
            || self.bundles.values().any(|it| predicate.admits(&it.operator.provides))
    }

    /// Of what leaves the package usable, but not as its author meant.
    pub fn warn_of_slips(&self) {
        let ranges = self.bad_skip_ranges.iter().map(|(name, place)| {
            place.invalid(format!("OLM cannot read the skipRange of {name}, and ignores it"))
        });
        let requirements = self
            .bad_requirements
            .iter()
            .map(|(name, place)| place.invalid(format!("OLM cannot read a requirement of {name}")));
        requirements.chain(ranges).take(MAX_SLIPS_SHOWN).for_each(|it| it.warn());
    }

    pub fn bundle(&self, entry: &Entry) -> Option<&Bundle> {
        self.bundles.get(&entry.name).map(Box::as_ref)
    }
}

#[derive(Default)]
struct Parts {
    first: Option<Place>,
    default_channel: Option<(Place, String)>,
    channels: BTreeMap<String, (Place, Channel)>,
    bundles: Vec<(Place, String)>,
    versions: HashMap<Version, String>,
    deprecations: Vec<Deprecation>,
}

impl Parts {
    fn add(&mut self, package: &mut Package, place: Place, blob: Blob) -> Result<()> {
        self.first.get_or_insert_with(|| place.clone());
        let again = |what: String, Place(file, line): &Place| {
            Err(place.invalid(format!("{what} is defined at {file}:{line} already")))
        };
        match blob {
            Blob::Package { default_channel } => match &self.default_channel {
                Some((earlier, _)) => return again(format!("package {}", package.name), earlier),
                None => self.default_channel = Some((place, default_channel)),
            },
            Blob::Channel { name, entries } => {
                let what = format!("channel {name} of {}", package.name);
                if let Some((earlier, _)) = self.channels.get(&name) {
                    return again(what, earlier);
                }
                let channel = Channel::new(&name, entries)
                    .map_err(|why| place.invalid(format!("{what} {why}")))?;
                let ranged = channel.chain.iter().filter(|it| !it.skip_range.is_empty());
                let bad = ranged.filter(|it| !is_range(&it.skip_range));
                package.bad_skip_ranges.extend(bad.map(|it| (it.name.clone(), place.clone())));
                self.channels.insert(name, (place, channel));
            }
            Blob::Bundle(bundle) => {
                let name = bundle.operator.name.clone();
                let version = bundle.operator.provides.version.clone();
                if bundle.operator.requires.iter().any(|it| it.predicate.is_unreadable()) {
                    package.bad_requirements.insert(name.clone(), place.clone());
                }
                if package.bundles.insert(name.clone(), bundle).is_some() {
                    return Err(place.invalid(format!("bundle {name} is defined twice")));
                } else if let Some(other) = self.versions.insert(version, name.clone()) {
                    return Err(place.invalid(format!("bundle {name} has the version of {other}")));
                }
                self.bundles.push((place, name));
            }
            Blob::Deprecations(all) => self.deprecations.extend(all),
        }
        Ok(())
    }

    fn join(mut self, package: &mut Package) -> Result<()> {
        let name = &package.name;
        let Some((place, default)) = &self.default_channel else {
            let unknown = |it: Place| Err(it.invalid(format!("no olm.package defines {name}")));
            return self.first.map_or(Ok(()), unknown);
        };
        if !is_dns_label(name) {
            return Err(place.invalid(format!("the name of package {name} is not a DNS label")));
        } else if !self.channels.contains_key(default) {
            return Err(place.invalid(format!(
                "no olm.channel defines {default}, the default channel of {name}"
            )));
        }
        let mut listed = HashSet::new();
        for (place, channel) in self.channels.values() {
            listed.extend(channel.entries().map(|it| &it.name));
            if let Some(entry) = channel.entries().find(|it| package.bundle(it).is_none()) {
                let what = format!("channel {} of {name} lists {}", channel.name, entry.name);
                return Err(place.invalid(format!("{what}, which no olm.bundle defines")));
            }
        }
        if let Some((place, name)) = self.bundles.iter().find(|(_, it)| !listed.contains(it)) {
            return Err(place.invalid(format!("bundle {name} is in no channel")));
        }
        for Deprecation { schema, name, message } in self.deprecations {
            let deprecated = match schema.as_str() {
                "olm.package" => Some(&mut package.deprecation),
                "olm.channel" => self.channels.get_mut(&name).map(|(_, it)| &mut it.deprecation),
                "olm.bundle" => package.bundles.get_mut(&name).map(|it| &mut it.deprecation),
                _ => None,
            };
            deprecated.map(|it| it.replace(message));
        }
        let all = self.channels.remove(default).into_iter().chain(self.channels.into_values());
        package.channels = all.map(|(_, channel)| channel).collect();
        Ok(())
    }
}
