//! A package, which is put together from its blobs and checked.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use semver::Version;

use super::blob::{Blob, CatalogBundle, Deprecation};
use super::channel::{Channel, ChannelEntry};
use crate::error::{Error, ErrorKind};
use crate::names::is_dns_label;
use crate::olm::is_range;
use crate::reason::Reason;
use crate::text::printable;

#[derive(Debug, Default)]
pub struct Package {
    pub name: String,
    /// The default channel, and then the others by name. OLM prefers them in this order.
    pub channels: Vec<Channel>,
    pub bundles: BTreeMap<String, Box<CatalogBundle>>,
    pub deprecation: Option<String>,
    /// A package with a fault may be incomplete, and nothing is chosen from it.
    pub fault: Option<Fault>,
    /// The place of each skipRange that OLM cannot read, by the name of its bundle.
    pub bad_skip_ranges: BTreeMap<String, FileLine>,
    /// The place of each bundle with a requirement that OLM cannot read, by the bundle's name.
    pub bad_requirements: BTreeMap<String, FileLine>,
}

/// A place in a catalog.
#[derive(Clone, Debug)]
pub struct FileLine {
    pub path: Arc<str>,
    pub line: usize,
}

/// What is wrong at a place in a catalog.
#[derive(Clone, Debug)]
pub struct Fault {
    /// `None` if the cause names a file that could not be read at all.
    pub place: Option<FileLine>,
    pub cause: Box<Error>,
}

impl Fault {
    /// The cause, with the place in front of its message.
    pub fn to_error(&self) -> Error {
        let cause = Error::clone(&self.cause);
        match &self.place {
            Some(place) => cause.context(format!("{}:{}", printable(&place.path), place.line)),
            None => cause,
        }
    }
}

impl FileLine {
    pub fn fault(&self, cause: Error) -> Fault {
        Fault { place: Some(self.clone()), cause: cause.into() }
    }

    pub fn invalid(&self, message: &str) -> Fault {
        self.fault(ErrorKind::Invalid.because(printable(message)).reason(Reason::InvalidCatalog))
    }

    fn already_defined(&self, what: &str, earlier: &Self) -> Fault {
        self.invalid(&format!("{what} is defined at {}:{} already", earlier.path, earlier.line))
    }
}

impl Package {
    /// `read_fault` is the fault of a document that could not be read. It is reported in place of
    /// any fault that the loss of that document causes.
    pub fn new(name: String, blobs: Vec<(FileLine, Blob)>, read_fault: Option<Fault>) -> Self {
        let package = Self { name, ..Self::default() };
        let mut builder = PackageBuilder { package, ..PackageBuilder::default() };
        let mut fault = read_fault;
        for (place, blob) in blobs {
            if let Err(error) = builder.add(place, blob) {
                fault.get_or_insert(error);
            }
        }
        if fault.is_none() {
            fault = builder.finish().err();
        }
        Self { fault, ..builder.package }
    }

    pub fn bundle(&self, entry: &ChannelEntry) -> Option<&CatalogBundle> {
        self.bundles.get(&entry.name).map(Box::as_ref)
    }
}

#[derive(Default)]
struct PackageBuilder {
    package: Package,
    first_blob: Option<FileLine>,
    /// The place of the `olm.package` blob, and the channel that it names.
    default_channel: Option<(FileLine, String)>,
    channels: BTreeMap<String, (FileLine, Channel)>,
    bundle_names: Vec<(FileLine, String)>,
    bundle_names_by_version: HashMap<Version, String>,
    deprecations: Vec<Deprecation>,
}

impl PackageBuilder {
    fn add(&mut self, place: FileLine, blob: Blob) -> Result<(), Fault> {
        if self.first_blob.is_none() {
            self.first_blob = Some(place.clone());
        }
        match blob {
            Blob::Package { default_channel } => {
                if let Some((earlier, _)) = &self.default_channel {
                    let what = format!("package {}", self.package.name);
                    return Err(place.already_defined(&what, earlier));
                }
                self.default_channel = Some((place, default_channel));
            }
            Blob::Channel { name, entries } => self.add_channel(place, name, entries)?,
            Blob::Bundle(bundle) => self.add_bundle(place, bundle)?,
            Blob::Deprecations(deprecations) => self.deprecations.extend(deprecations),
        }
        Ok(())
    }

    fn add_channel(
        &mut self,
        place: FileLine,
        name: String,
        entries: Vec<ChannelEntry>,
    ) -> Result<(), Fault> {
        let what = format!("channel {name} of {}", self.package.name);
        if let Some((earlier, _)) = self.channels.get(&name) {
            return Err(place.already_defined(&what, earlier));
        }
        let channel =
            Channel::new(&name, entries).map_err(|why| place.invalid(&format!("{what} {why}")))?;
        for entry in &channel.chain {
            if !entry.skip_range.is_empty() && !is_range(&entry.skip_range) {
                self.package.bad_skip_ranges.insert(entry.name.clone(), place.clone());
            }
        }
        self.channels.insert(name, (place, channel));
        Ok(())
    }

    fn add_bundle(&mut self, place: FileLine, bundle: Box<CatalogBundle>) -> Result<(), Fault> {
        let name = bundle.operator.name.clone();
        let version = bundle.operator.provides.version.clone();
        let requirements = &bundle.operator.requires;
        if requirements.iter().any(|requirement| requirement.predicate.is_unreadable()) {
            self.package.bad_requirements.insert(name.clone(), place.clone());
        }
        if self.package.bundles.insert(name.clone(), bundle).is_some() {
            return Err(place.invalid(&format!("bundle {name} is defined twice")));
        }
        if let Some(other) = self.bundle_names_by_version.insert(version, name.clone()) {
            return Err(place.invalid(&format!("bundle {name} has the version of {other}")));
        }
        self.bundle_names.push((place, name));
        Ok(())
    }

    /// Checks that the blobs fit together, and gives the package its channels.
    fn finish(&mut self) -> Result<(), Fault> {
        let name = &self.package.name;
        let Some((place, default_channel)) = self.default_channel.take() else {
            return match &self.first_blob {
                Some(place) => Err(place.invalid(&format!("no olm.package defines {name}"))),
                None => Ok(()),
            };
        };
        if !is_dns_label(name) {
            return Err(place.invalid(&format!("the name of package {name} is not a DNS label")));
        }
        if !self.channels.contains_key(&default_channel) {
            return Err(place.invalid(&format!(
                "no olm.channel defines {default_channel}, the default channel of {name}"
            )));
        }
        self.check_channels_match_bundles()?;
        self.apply_deprecations();
        for (name, (_, channel)) in std::mem::take(&mut self.channels) {
            if name == default_channel {
                self.package.channels.insert(0, channel);
            } else {
                self.package.channels.push(channel);
            }
        }
        Ok(())
    }

    fn check_channels_match_bundles(&self) -> Result<(), Fault> {
        let mut listed = HashSet::new();
        for (place, channel) in self.channels.values() {
            for entry in channel.entries() {
                if self.package.bundle(entry).is_none() {
                    return Err(place.invalid(&format!(
                        "channel {} of {} lists {}, which no olm.bundle defines",
                        channel.name, self.package.name, entry.name
                    )));
                }
                listed.insert(&entry.name);
            }
        }
        for (place, name) in &self.bundle_names {
            if !listed.contains(name) {
                return Err(place.invalid(&format!("bundle {name} is in no channel")));
            }
        }
        Ok(())
    }

    /// A deprecation of something that the package does not have is ignored.
    fn apply_deprecations(&mut self) {
        for Deprecation { schema, name, message } in self.deprecations.drain(..) {
            match schema.as_str() {
                "olm.package" => self.package.deprecation = Some(message),
                "olm.channel" => {
                    if let Some((_, channel)) = self.channels.get_mut(&name) {
                        channel.deprecation = Some(message);
                    }
                }
                "olm.bundle" => {
                    if let Some(bundle) = self.package.bundles.get_mut(&name) {
                        bundle.deprecation = Some(message);
                    }
                }
                _ => {}
            }
        }
    }
}
