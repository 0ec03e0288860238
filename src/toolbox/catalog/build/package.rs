//! The documents of one package in the catalog that is being built.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;
use serde_json::{Map, Value, json};

use super::edges;
use super::rendered::RenderedBundle;
use crate::catalog::channel::{Channel, ChannelEntry};
use crate::catalog::package::Package;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Json, field};
use crate::text::{printable, some_of};
use crate::toolbox::catalog::documents::{BUNDLE, CHANNEL, DEPRECATIONS, Document, PACKAGE};

#[derive(Default)]
pub struct PackageDraft {
    /// The `olm.package` document.
    document: Option<Value>,
    channels: BTreeMap<String, ChannelDraft>,
    bundles: BTreeMap<String, BundleDraft>,
    /// The `olm.deprecations` document, whose entries may name what is left out.
    deprecations: Option<Value>,
    /// The documents whose schemas are not OLM's, as text.
    others: BTreeSet<String>,
}

struct ChannelDraft {
    document: Value,
    /// By the name of their bundle.
    entries: BTreeMap<String, EntryDraft>,
    /// Whether a source has added to it, so that `--mode` applies.
    is_touched: bool,
}

struct EntryDraft {
    edges: ChannelEntry,
    written: Value,
}

struct BundleDraft {
    version: Version,
    image: String,
    /// A document takes several times less memory as text.
    text: String,
    source: String,
}

/// The bundles that are taken from one package, by channel.
pub type Kept<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

pub fn names_in(channel: &Channel) -> BTreeSet<&str> {
    channel.entries().map(|entry| entry.name.as_str()).collect()
}

impl PackageDraft {
    /// False if it has only documents whose schemas are not OLM's.
    pub fn is_defined(&self) -> bool {
        self.document.is_some()
    }

    pub fn count_bundles(&self) -> usize {
        self.bundles.len()
    }

    pub fn source_of(&self, bundle: &str) -> Option<&str> {
        Some(&self.bundles.get(bundle)?.source)
    }

    /// Keeps `--mode` from applying to the channels so far, until a source adds to them.
    pub fn mark_untouched(&mut self) {
        for channel in self.channels.values_mut() {
            channel.is_touched = false;
        }
    }

    pub fn add_from_catalog(
        &mut self,
        package: &Package,
        documents: &[Document],
        kept: &Kept<'_>,
        catalog_name: &str,
        notes: &mut BTreeSet<String>,
    ) -> Result<()> {
        let kept_bundles: BTreeSet<&str> = kept.values().flatten().copied().collect();
        let channels: BTreeMap<&str, &Channel> =
            package.channels.iter().map(|channel| (channel.name.as_str(), channel)).collect();
        for document in documents {
            let name = document.name();
            match document.schema() {
                PACKAGE if self.document.is_some() => {}
                PACKAGE => self.document = Some(document.to_value()?),
                CHANNEL => {
                    if let Some((channel, kept)) = channels.get(name).zip(kept.get(name)) {
                        self.add_channel(package, channel, document.to_value()?, kept, notes);
                    }
                }
                BUNDLE => {
                    if let Some(bundle) =
                        package.bundles.get(name).filter(|_| kept_bundles.contains(name))
                    {
                        let version = bundle.operator.provides.version.clone();
                        self.add_bundle(name, version, &document.to_value()?, catalog_name)?;
                    }
                }
                DEPRECATIONS => self.add_deprecations(document.to_value()?),
                _ => drop(self.others.insert(to_text(&document.to_value()?)?)),
            }
        }
        Ok(())
    }

    fn add_channel(
        &mut self,
        package: &Package,
        channel: &Channel,
        document: Value,
        kept: &BTreeSet<&str>,
        notes: &mut BTreeSet<String>,
    ) {
        let mut written: BTreeMap<String, Value> = BTreeMap::new();
        for entry in field(&document, "entries").items("") {
            written.insert(field(entry, "name").text("").into(), entry.clone());
        }
        let draft =
            self.channels.entry(channel.name.clone()).or_insert(ChannelDraft::new(document));
        draft.is_touched = true;

        // The entries that an earlier source has added take part, so that the new ones link to them.
        let mut linked = names_in(channel);
        linked.retain(|name| kept.contains(name) || draft.entries.contains_key(*name));
        let original: BTreeMap<&String, &ChannelEntry> =
            channel.entries().map(|entry| (&entry.name, entry)).collect();
        let mut added = kept.clone();
        added.retain(|name| !draft.entries.contains_key(*name));
        for edges in edges::trim(package, channel, &linked) {
            let is_mended = original.get(&edges.name) != Some(&&edges);
            // An earlier entry keeps its edges, unless they have to lead to what is added.
            let leads_to_added = edges.predecessors().any(|name| added.contains(name));
            if let Some(earlier) = draft.entries.get(&edges.name)
                && (!leads_to_added || earlier.edges == edges)
            {
                continue;
            }
            if is_mended {
                notes.insert(format!(
                    "in channel {} of {}, {}",
                    channel.name,
                    package.name,
                    describe(&edges)
                ));
            }
            let written = written.remove(&edges.name).unwrap_or_default();
            draft.entries.insert(edges.name.clone(), EntryDraft { edges, written });
        }
    }

    fn add_bundle(
        &mut self,
        name: &str,
        version: Version,
        document: &Value,
        source: &str,
    ) -> Result<()> {
        let image = field(document, "image").text("").to_owned();
        let text = to_text(document)?;
        let Some(listed) = self.bundles.get(name) else {
            self.bundles
                .insert(name.into(), BundleDraft { version, image, text, source: source.into() });
            return Ok(());
        };

        let digest = |image: &str| image.split_once('@').map(|(_, digest)| digest.to_owned());
        if listed.text == text
            || digest(&image).is_some_and(|own| Some(own) == digest(&listed.image))
        {
            return Ok(());
        }
        let listed_as =
            if listed.image.is_empty() { "with other manifests" } else { &listed.image };
        Err(ErrorKind::Invalid
            .because(printable(&format!("cannot add {name} from {source}: {} has it already, as {listed_as}", listed.source)))
            .help("a cluster that has installed it would never notice the change, so give it a new version or release"))
    }

    pub fn add_rendered(&mut self, bundle: RenderedBundle) -> Result<()> {
        let RenderedBundle {
            source,
            package,
            version,
            channels,
            default_channel,
            entry,
            icon,
            document,
            ..
        } = bundle;
        let is_latest = self.bundles.values().all(|other| other.version < version);
        self.add_bundle(&entry.name, version, &document, &source)?;

        for name in channels {
            let document = json!({"schema": CHANNEL, "package": package, "name": name});
            let channel = self.channels.entry(name).or_insert(ChannelDraft::new(document));
            channel.is_touched = true;
            let draft = EntryDraft { edges: entry.clone(), written: json!({"name": entry.name}) };
            channel.entries.entry(entry.name.clone()).or_insert(draft);
        }

        let document =
            self.document.get_or_insert_with(|| json!({"schema": PACKAGE, "name": package}));
        if is_latest {
            if let Some(name) = default_channel.filter(|name| self.channels.contains_key(name)) {
                set_field(document, "defaultChannel", name.into());
            }
            if let Some(icon) = icon {
                set_field(document, "icon", icon);
            }
        }
        Ok(())
    }

    fn add_deprecations(&mut self, document: Value) {
        let Some(earlier) = &mut self.deprecations else {
            self.deprecations = Some(document);
            return;
        };
        let mut entries = field(earlier, "entries").items("").to_vec();
        let listed: BTreeSet<_> = entries.iter().map(deprecated).collect();
        let added = field(&document, "entries").items("").iter();
        let added: Vec<Value> =
            added.filter(|entry| !listed.contains(&deprecated(entry))).cloned().collect();
        entries.extend(added);
        set_field(earlier, "entries", entries.into());
    }

    pub fn order_by_version(&mut self) {
        let versions =
            self.bundles.iter().map(|(name, bundle)| (name.as_str(), &bundle.version)).collect();
        for channel in self.channels.values_mut().filter(|channel| channel.is_touched) {
            let mut entries: Vec<_> =
                channel.entries.values_mut().map(|entry| &mut entry.edges).collect();
            edges::order_by_version(&mut entries, &versions);
        }
    }

    /// If the default channel is unknown or left out, one with the latest version takes its place.
    pub fn settle_default_channel(&mut self, package: &str, notes: &mut BTreeSet<String>) {
        let Some(document) = &mut self.document else { return };
        let named = field(document, "defaultChannel").text("");
        if self.channels.contains_key(named) {
            return;
        }
        let latest = |channel: &ChannelDraft| {
            channel.entries.keys().filter_map(|name| Some(&self.bundles.get(name)?.version)).max()
        };
        let Some((name, _)) = self.channels.iter().max_by_key(|(_, channel)| latest(channel))
        else {
            return;
        };
        if !named.is_empty() {
            notes.insert(format!(
                "the default channel of {package} is now {name}, since {named} is left out"
            ));
        } else if self.channels.len() > 1 {
            notes.insert(format!(
                "the default channel of {package} is {name}, since no bundle names one that exists"
            ));
        }
        set_field(document, "defaultChannel", name.as_str().into());
    }

    /// The documents are in opm's order, with bundles and entries from the earliest version on.
    pub fn take_text(&mut self) -> Result<String> {
        let mut text = self.document.as_ref().map(to_text).transpose()?.unwrap_or_default();
        let version = |name: &String| self.bundles.get(name).map(|bundle| &bundle.version);
        for channel in self.channels.values_mut() {
            let mut entries: Vec<&EntryDraft> = channel.entries.values().collect();
            entries.sort_by_key(|entry| version(&entry.edges.name));
            set_field(
                &mut channel.document,
                "entries",
                entries.into_iter().map(EntryDraft::to_value).collect(),
            );
            text += &to_text(&channel.document)?;
        }

        let mut bundles: Vec<&mut BundleDraft> = self.bundles.values_mut().collect();
        bundles.sort_by(|a, b| a.version.cmp(&b.version));
        for bundle in bundles {
            text += &std::mem::take(&mut bundle.text);
        }

        if let Some(document) = &mut self.deprecations {
            let mut entries = field(document, "entries").items("").to_vec();
            entries.retain(|entry| match deprecated(entry) {
                (CHANNEL, name) => self.channels.contains_key(name),
                (BUNDLE, name) => self.bundles.contains_key(name),
                _ => true,
            });
            if !entries.is_empty() {
                set_field(document, "entries", entries.into());
                text += &to_text(document)?;
            }
        }
        text.extend(self.others.iter().map(String::as_str));
        Ok(text)
    }
}

impl ChannelDraft {
    fn new(document: Value) -> Self {
        Self { document, entries: BTreeMap::new(), is_touched: false }
    }
}

impl EntryDraft {
    fn to_value(&self) -> Value {
        let ChannelEntry { replaces, skips, skip_range, .. } = &self.edges;
        let mut entry = self.written.clone();
        for (key, is_set, value) in [
            ("replaces", !replaces.is_empty(), json!(replaces)),
            ("skips", !skips.is_empty(), json!(skips)),
            ("skipRange", !skip_range.is_empty(), json!(skip_range)),
        ] {
            set_field(&mut entry, key, if is_set { value } else { Value::Null });
        }
        entry
    }
}

fn describe(entry: &ChannelEntry) -> String {
    let mut edges = Vec::new();
    if !entry.replaces.is_empty() {
        edges.push(format!("replaces {}", entry.replaces));
    }
    if !entry.skips.is_empty() {
        edges.push(format!("skips {}", some_of(&entry.skips)));
    }
    if edges.is_empty() {
        edges.push("replaces nothing".into());
    }
    format!("{} now {}", entry.name, edges.join(" and "))
}

/// The schema and the name that an entry of `olm.deprecations` is about.
fn deprecated(entry: &Value) -> (&str, &str) {
    let reference = field(entry, "reference");
    (field(reference, "schema").text(""), field(reference, "name").text(""))
}

/// Replaces the field in any letter case, as Go reads them all. A null removes it.
fn set_field(document: &mut Value, key: &str, value: Value) {
    let Some(map): Option<&mut Map<String, Value>> = document.as_object_mut() else { return };
    map.retain(|written, _| !written.eq_ignore_ascii_case(key));
    if !value.is_null() {
        map.insert(key.into(), value);
    }
}

/// The keys come out sorted, so the same content gives the same bytes.
fn to_text(document: &Value) -> Result<String> {
    Ok(serde_json::to_string_pretty(document)? + "\n")
}
