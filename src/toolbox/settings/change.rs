//! The settings that one command line gives, and the bundles to which each applies.

use serde_json::json;

use super::{Relocation, Settings};
use crate::bundle::Bundle;
use crate::source::Source;
use crate::toolbox::images::{mentions_in_bundle, mentions_in_variable};
use crate::toolbox::subscription_config::SubscriptionConfig;

/// `None` is a setting that was not given. One that is given but empty clears the remembered one.
#[derive(Clone, Debug, Default)]
pub struct SettingsChange {
    pub config: Option<SubscriptionConfig>,
    pub relocations: Option<Vec<Relocation>>,
}

impl SettingsChange {
    pub fn over(&self, remembered: Settings) -> Settings {
        Settings {
            config: self.config.clone().unwrap_or(remembered.config),
            relocations: self.relocations.clone().unwrap_or(remembered.relocations),
        }
    }

    /// Gives each bundle its change, and warns of relocations that match no image. `named` are the
    /// sources as the user gave them, and `pinned` are those of the `bundles`.
    pub fn assign(
        &self,
        named: &[Source],
        pinned: Vec<Source>,
        bundles: Vec<Bundle>,
    ) -> Vec<(Source, Bundle, Self)> {
        self.warn_of_unused_relocations(&bundles);
        let mut assigned = Vec::new();
        for (source, bundle) in pinned.into_iter().zip(bundles) {
            let change =
                if is_named(&source, named) { self.clone() } else { self.for_dependency() };
            assigned.push((source, bundle, change));
        }
        assigned
    }

    /// A config is written for one operator, but a mirror must serve them all.
    fn for_dependency(&self) -> Self {
        Self { config: None, relocations: self.relocations.clone() }
    }

    fn warn_of_unused_relocations(&self, bundles: &[Bundle]) {
        let Some(relocations) = &self.relocations else { return };
        let mut mentions = Vec::new();
        for bundle in bundles {
            let found = mentions_in_bundle(bundle).unwrap_or_default();
            mentions.extend(found.into_iter().map(|(_, mention)| mention));
        }
        for variable in self.config.iter().flat_map(|config| config.env.iter().flatten()) {
            mentions.extend(mentions_in_variable(&json!(variable), ""));
        }
        mentions.retain(|mention| mention.image.is_ok());

        for relocation in relocations {
            if !mentions.iter().any(|mention| relocation.matches(&mention.text)) {
                tracing::warn!(
                    help = "list the images with: bundle-unpacker images SOURCE",
                    "--relocate {relocation} matches no image that an operator uses"
                );
            }
        }
    }
}

/// Whether the user named the source or its package, so that it is more than a dependency.
fn is_named(source: &Source, named: &[Source]) -> bool {
    let Some(listing) = &source.listing else { return true };
    named.iter().filter_map(Source::request).any(|request| request.package == listing.package)
}
