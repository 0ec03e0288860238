//! The bundles that were chosen, and why.

use std::collections::HashSet;

use semver::Version;

use super::candidate::{Candidate, ChannelRef};
use super::model::Catalog;
use super::request::Request;
use crate::error::{ErrorKind, Result};
use crate::olm::Predicate;
use crate::text::printable;

#[derive(Debug, Default)]
pub struct Resolution {
    pub choices: Vec<Choice>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Choice {
    pub catalog: String,
    pub package: String,
    pub channel: String,
    pub name: String,
    pub version: Version,
    /// Empty if the catalog holds the manifests in place of an image.
    pub image: String,
    pub related_images: Vec<String>,
    pub requires: Vec<Predicate>,
    /// The names of the bundles that require this one.
    pub required_by: Vec<String>,
    pub reason: String,
}

impl Resolution {
    pub fn add(&mut self, chosen: Candidate<'_>, reason: String, required_by: Vec<String>) {
        let ChannelRef { catalog, package, channel } = chosen.found_in;
        let bundle = chosen.bundle;
        if let Some(message) = &package.deprecation {
            self.warnings.push(deprecation_warning(&format!("package {}", package.name), message));
        }
        if let Some(message) = &channel.deprecation {
            let what = format!("channel {} of {}", channel.name, package.name);
            self.warnings.push(deprecation_warning(&what, message));
        }
        if let Some(message) = &bundle.deprecation {
            self.warnings.push(deprecation_warning(&bundle.operator.name, message));
        }
        let requirements = bundle.operator.requires.iter();
        self.choices.push(Choice {
            catalog: catalog.name.clone(),
            package: package.name.clone(),
            channel: channel.name.clone(),
            name: bundle.operator.name.clone(),
            version: chosen.version().clone(),
            image: bundle.image.clone(),
            related_images: bundle.related_images.clone(),
            requires: requirements.map(|requirement| requirement.predicate.clone()).collect(),
            required_by,
            reason,
        });
    }

    /// A rebuild has the same version with a release, and often mends a fault in an image.
    pub(super) fn warn_of_rebuild(&mut self, chosen: Candidate<'_>) {
        let ChannelRef { package, channel, .. } = chosen.found_in;
        let name = &chosen.bundle.operator.name;
        let is_build =
            |other: &Candidate<'_>| other.version().cmp_precedence(chosen.version()).is_eq();
        let successors =
            channel.entries().filter(|entry| entry.predecessors().any(|older| older == name));
        if successors
            .filter_map(|entry| chosen.found_in.candidate(entry))
            .any(|next| is_build(&next))
            && let Some(rebuild) =
                chosen.found_in.all_bundles().filter(is_build).max_by_key(Candidate::version)
        {
            self.add_warning(&format!(
                "{name} is superseded by its rebuild {}, which package:{}@{} chooses",
                rebuild.bundle.operator.name,
                package.name,
                rebuild.version()
            ));
        }
    }

    pub(super) fn add_warning(&mut self, line: &str) {
        self.warnings.push(printable(line).into_owned());
    }

    /// Logs each distinct warning once, and gives the choices.
    pub fn log_warnings(self) -> Vec<Choice> {
        let mut logged = HashSet::new();
        for warning in &self.warnings {
            if logged.insert(warning) {
                tracing::warn!("{warning}");
            }
        }
        self.choices
    }
}

/// Chooses the best bundle for `request`, whatever that bundle requires.
pub fn choose(catalogs: &[Catalog], request: &Request) -> Result<Resolution> {
    let mut resolution = Resolution::default();
    let best = Candidate::best_for(catalogs, request, &mut resolution)?;
    resolution.add(best, format!("asked for as {request}"), Vec::new());
    Ok(resolution)
}

impl<'a> Candidate<'a> {
    /// Adds to `resolution` only the warnings about the bundle.
    pub fn best_for(
        catalogs: &'a [Catalog],
        request: &Request,
        resolution: &mut Resolution,
    ) -> Result<Self> {
        let candidates = Candidate::all_for(catalogs, request)?;
        let installable =
            candidates.iter().find(|candidate| !candidate.bundle.operator.is_deprecated);
        let Some(&best) = installable.or(candidates.first()) else {
            return Err(ErrorKind::Unforeseen.because("no bundle was chosen"));
        };
        let operator = &best.bundle.operator;
        if operator.is_deprecated {
            resolution.add_warning(&format!(
                "{} has the property olm.deprecated, so OLM would not choose it",
                operator.name
            ));
        }
        resolution.warn_of_rebuild(best);
        Ok(best)
    }
}

/// Puts a catalog's message, which may have several lines, on one line.
pub fn deprecation_warning(what: &str, message: &str) -> String {
    let words: Vec<_> = message.split_whitespace().collect();
    printable(&format!("{what} is deprecated: {}", words.join(" "))).into_owned()
}
