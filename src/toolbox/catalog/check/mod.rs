//! Finds what would keep `opm serve` from loading a catalog. One such fault takes all of it down.
//!
//! Our reader takes a catalog apart package by package, and passes over some mistakes that leave a
//! package usable. The checks here add those.

mod shapes;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::documents::{BUNDLE, CHANNEL, DEPRECATIONS, Document, Documents, PACKAGE, SCHEMAS};
use crate::bundle::csv::check_against;
use crate::bundle::{Code, threads};
use crate::catalog::Catalog;
use crate::catalog::channel::Channel;
use crate::catalog::package::{FileLine, Package};
use crate::error::Result;
use crate::k8s::decode_base64;
use crate::oci::reference::Reference;
use crate::olm::{Property, is_range};
use crate::text::{closest, some_of};
use crate::yaml::Node;

pub struct Mistake {
    pub code: Code,
    /// `None` if the message names a file that could not be read at all.
    pub place: Option<FileLine>,
    pub message: String,
    pub help: Option<String>,
    /// The name of the bundle at fault, if one is.
    pub bundle: Option<String>,
}

pub fn check(catalog: &Catalog, documents: &Documents) -> Result<Vec<Mistake>> {
    let mut mistakes = Vec::new();
    for fault in catalog.faults().into_iter().chain(&catalog.faults_for_opm) {
        let (message, help) = (fault.cause.message.clone(), fault.cause.help.clone());
        let place = fault.place.clone();
        mistakes.push(Mistake { code: Code::InvalidCatalog, place, message, help, bundle: None });
    }

    let packages: Vec<_> = documents.iter().collect();
    let found = threads::try_map(
        &packages,
        |(_, documents)| documents.len(),
        |(name, documents)| check_package(catalog.packages.get(*name), documents),
    )?;
    mistakes.extend(found.into_iter().flatten());
    Ok(mistakes)
}

/// `package` is `None` for documents whose schemas are not OLM's.
fn check_package(package: Option<&Package>, documents: &[Document]) -> Result<Vec<Mistake>> {
    // The parts of a package with a fault may be missing, so they are not compared.
    let sound = package.filter(|package| package.fault.is_none());
    let mut mistakes = Vec::new();
    let mut has_deprecations = false;
    for document in documents {
        document.read(|root, place_of| {
            let bundle = (document.schema() == BUNDLE).then(|| document.name());
            let mut checker = Checker { place_of, bundle, mistakes: &mut mistakes };
            checker.check_shape(root, document.schema(), sound.is_some());
            match document.schema() {
                PACKAGE => checker.check_icon(root),
                CHANNEL => checker.check_channel(root, document.name(), sound),
                BUNDLE => checker.check_bundle(root, document.name(), package),
                DEPRECATIONS if has_deprecations => {
                    checker.error(root, "a package may have only one olm.deprecations".into());
                }
                DEPRECATIONS => checker.check_deprecations(root, sound),
                other => checker.check_other_schema(root, other),
            }
        })?;
        has_deprecations |= document.schema() == DEPRECATIONS;
    }
    Ok(mistakes)
}

struct Checker<'a> {
    place_of: &'a dyn Fn(usize) -> FileLine,
    bundle: Option<&'a str>,
    mistakes: &'a mut Vec<Mistake>,
}

fn text<'n>(node: &'n Node<'_>, path: &[&str]) -> &'n str {
    node.field(path).and_then(Node::text).unwrap_or_default()
}

fn items<'n, 'a>(node: &'n Node<'a>, key: &str) -> &'n [Node<'a>] {
    node.field(&[key]).map(Node::items).unwrap_or_default()
}

impl Checker<'_> {
    fn add(&mut self, code: Code, at: usize, message: String) {
        let (place, bundle) = (Some((self.place_of)(at)), self.bundle.map(String::from));
        self.mistakes.push(Mistake { code, place, message, help: None, bundle });
    }

    fn error(&mut self, node: &Node<'_>, message: String) {
        self.add(Code::InvalidCatalog, node.at, message);
    }

    fn error_of_bundle(&mut self, bundle: &str, node: &Node<'_>, message: String) {
        self.error(node, message);
        if let Some(mistake) = self.mistakes.last_mut() {
            mistake.bundle = Some(bundle.into());
        }
    }

    /// In a package with a fault, the reader may have reported a wrong type already.
    fn check_shape(&mut self, root: &Node<'_>, schema: &str, reports_types: bool) {
        let mut reports = Vec::new();
        if let Some(shape) = shapes::of_document(schema) {
            reports.push(check_against(root, shape));
        }
        if schema == BUNDLE {
            for property in items(root, "properties") {
                if let Some(shape) = shapes::of_property(text(property, &["type"]))
                    && let Some(value) = property.field(&["value"])
                {
                    let mut report = check_against(value, shape);
                    report.unknown_fields.clear();
                    reports.push(report);
                }
            }
        }
        for report in reports {
            for error in report.errors.into_iter().filter(|_| reports_types) {
                self.add(Code::InvalidCatalog, error.at, error.message);
            }
            for field in report.unknown_fields {
                self.add(Code::UnknownField, field.at, field.to_string());
            }
        }
    }

    fn check_other_schema(&mut self, root: &Node<'_>, schema: &str) {
        if let Some(meant) = closest(schema, SCHEMAS) {
            let message = format!("OLM ignores the schema {schema:.60}; did you mean {meant}?");
            self.add(Code::UnknownField, root.field(&["schema"]).unwrap_or(root).at, message);
        }
    }

    fn check_icon(&mut self, root: &Node<'_>) {
        if let Some(data) = root.field(&["icon", "base64data"])
            && data.text().is_some_and(|text| decode_base64(text).is_none())
        {
            self.error(data, "the package's icon is not base64".into());
        }
    }

    fn check_channel(&mut self, root: &Node<'_>, name: &str, package: Option<&Package>) {
        for entry in items(root, "entries") {
            let bundle = text(entry, &["name"]);
            if let Some(range) = entry.field(&["skipRange"])
                && let Some(written) =
                    range.text().filter(|text| !text.is_empty() && !is_range(text))
            {
                let message =
                    format!("the skipRange of {bundle:.253} is no range: \"{written:.100}\"");
                self.error_of_bundle(bundle, range, message);
            }
            if let Some(empty) = items(entry, "skips").iter().find(|skip| skip.text() == Some("")) {
                self.error_of_bundle(bundle, empty, format!("{bundle:.253} skips an empty name"));
            }
            self.check_misplaced_range(entry, &["olm.skipRange"]);
        }
        self.check_misplaced_range(root, &["skipRange", "olm.skipRange"]);

        let channel = package
            .and_then(|package| package.channels.iter().find(|channel| channel.name == name));
        let stranded = channel.map(stranded_entries).unwrap_or_default();
        if let Some(first) = stranded.first() {
            let message = format!(
                "channel {name:.253} has no upgrade to its head from {}, which only a skipped entry replaces",
                some_of(&stranded)
            );
            self.error_of_bundle(first, root, message);
        }
    }

    fn check_misplaced_range(&mut self, map: &Node<'_>, keys: &[&str]) {
        for member in keys.iter().filter_map(|key| map.member_in_any_case(key)) {
            let message = format!(
                "nothing reads `{}` here; write `skipRange` in a channel's entry",
                member.key
            );
            self.add(Code::UnknownField, member.at, message);
        }
    }

    fn check_bundle(&mut self, root: &Node<'_>, name: &str, package: Option<&Package>) {
        for holder in items(root, "relatedImages").iter().chain([root]) {
            if let Some(image) = holder.field(&["image"])
                && let Some(written) = image.text().filter(|text| !text.is_empty())
                && let Err(why) = Reference::parse(written)
            {
                self.error(image, format!("{name:.253} names the image \"{written:.200}\": {why}"));
            }
        }
        for property in items(root, "properties") {
            self.check_property(property, name);
        }
        self.check_misplaced_range(root, &["skipRange", "olm.skipRange"]);

        if package.is_some_and(|package| package.bad_requirements.contains_key(name)) {
            let message = format!("OLM cannot read a requirement of {name:.253}");
            self.add(Code::InvalidDependency, root.at, message);
        }
    }

    fn check_property(&mut self, property: &Node<'_>, bundle: &str) {
        let Some(value) = property.field(&["value"]) else {
            return self.error(property, format!("a property of {bundle:.253} has no value"));
        };
        match text(property, &["type"]) {
            Property::BUNDLE_OBJECT if decode_base64(text(value, &["data"])).is_none() => {
                self.error(value, format!("an object of {bundle:.253} is not base64"));
            }
            Property::PACKAGE => {
                let release = text(value, &["release"]);
                let expected = format!(
                    "{}-v{}-{release}",
                    text(value, &["packageName"]),
                    text(value, &["version"])
                );
                if !release.is_empty() && bundle != expected {
                    let message =
                        format!("{bundle:.253} has a release, so its name must be {expected:.253}");
                    self.error(value, message);
                }
            }
            _ => {}
        }
    }

    fn check_deprecations(&mut self, root: &Node<'_>, package: Option<&Package>) {
        let mut seen = HashSet::new();
        for entry in items(root, "entries") {
            let (schema, name) =
                (text(entry, &["reference", "schema"]), text(entry, &["reference", "name"]));
            let exists = package.is_none_or(|package| match schema {
                PACKAGE => name.is_empty(),
                CHANNEL => package.channels.iter().any(|channel| channel.name == name),
                BUNDLE => package.bundles.contains_key(name),
                _ => false,
            });
            let fault = if !exists {
                "names nothing in the package"
            } else if !seen.insert((schema, name)) {
                "is listed twice"
            } else if text(entry, &["message"]).is_empty() {
                "has no message"
            } else {
                continue;
            };
            self.error(entry, format!("the deprecation of {schema:.60} \"{name:.253}\" {fault}"));
        }
    }
}

/// opm follows `replaces` from the head only until it meets an entry that is skipped.
fn stranded_entries(channel: &Channel) -> BTreeSet<&str> {
    let mut unreached: HashMap<&str, &str> =
        channel.chain.iter().map(|entry| (entry.name.as_str(), entry.replaces.as_str())).collect();
    let mut next = channel.head();
    while let Some(replaced) = unreached.remove(next) {
        next = replaced;
    }
    unreached.into_keys().collect()
}
