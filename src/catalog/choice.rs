//! A bundle that was chosen, and why.

use std::collections::HashSet;

use semver::Version;

use super::candidate::{Candidate, Home};
use crate::olm::Predicate;
use crate::text::printable;

#[derive(Debug, Default)]
pub struct Resolution {
    pub choices: Vec<Choice>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Choice {
    pub catalog: String,
    pub package: String,
    pub channel: String,
    pub name: String,
    pub version: Version,
    /// Empty if the catalog holds the manifests in its place.
    pub image: String,
    pub related_images: Vec<String>,
    pub requires: Vec<Predicate>,
    /// The names of bundles.
    pub required_by: Vec<String>,
    pub reason: String,
}

impl Resolution {
    pub(super) fn add(&mut self, chosen: Candidate<'_>, reason: String, required_by: Vec<String>) {
        let Candidate { home: Home { catalog, package, channel }, bundle } = chosen;
        let name = &bundle.operator.name;
        let deprecations = [
            (format!("package {}", package.name), &package.deprecation),
            (format!("channel {} of {}", channel.name, package.name), &channel.deprecation),
            (name.clone(), &bundle.deprecation),
        ];
        for (what, message) in deprecations {
            self.warnings.extend(message.iter().map(|it| deprecation(&what, it)));
        }
        self.choices.push(Choice {
            catalog: catalog.name.clone(),
            package: package.name.clone(),
            channel: channel.name.clone(),
            name: name.clone(),
            version: chosen.version().clone(),
            image: bundle.image.clone(),
            related_images: bundle.related_images.clone(),
            requires: bundle.operator.requires.iter().map(|it| it.predicate.clone()).collect(),
            required_by,
            reason,
        });
    }

    /// Logs each warning once, and gives the choices.
    pub fn tell(self) -> Vec<Choice> {
        let mut told = HashSet::new();
        self.warnings.iter().filter(|it| told.insert(*it)).for_each(|it| tracing::warn!("{it}"));
        self.choices
    }

    pub(super) fn warn(&mut self, line: &str) {
        self.warnings.push(printable(line).into_owned());
    }
}

/// As one line of a warning.
pub fn deprecation(what: &str, message: &str) -> String {
    let words = Vec::from_iter(message.split_whitespace());
    printable(&format!("{what} is deprecated: {}", words.join(" "))).into_owned()
}
