//! What a user sets on an operator, and how that is written into its bundle. No I/O.

mod change;
mod relocation;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::change::SettingsChange;
pub use self::relocation::Relocation;
use crate::bundle::{Bundle, Entry};
use crate::error::Result;
use crate::text::printable;
use crate::toolbox::images::{Mention, may_be_workload, mentions_in_csv, mentions_in_workload};
use crate::toolbox::subscription_config::SubscriptionConfig;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(skip_serializing_if = "SubscriptionConfig::is_empty")]
    pub config: SubscriptionConfig,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub relocations: Vec<Relocation>,
}

impl Settings {
    pub fn is_empty(&self) -> bool {
        self.config.is_empty() && self.relocations.is_empty()
    }

    /// Edits the bundle's CSV, and the images of the workloads that it ships. The config comes
    /// first, so that an image which it names in a variable is relocated too.
    pub fn apply_to(&self, bundle: &mut Bundle) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let failure = format!("cannot relocate the images of {}", printable(bundle.name()));
        bundle.edit_csv(|entry| {
            self.apply_config(entry)?;
            self.relocate_images(entry, mentions_in_csv).map_err(|error| error.context(&failure))
        })?;
        if !self.relocations.is_empty() {
            for entry in bundle.entries.iter_mut().filter(|entry| may_be_workload(entry)) {
                self.relocate_images(entry, mentions_in_workload)
                    .map_err(|error| error.context(&failure))?;
            }
        }
        Ok(())
    }

    fn apply_config(&self, entry: &mut Entry) -> Result<()> {
        let mut csv = entry.respelled()?;
        self.config.apply_to_csv(&mut csv)?;
        entry.update(&csv, &SubscriptionConfig::fields_in_csv(&csv))
    }

    fn relocate_images(&self, entry: &mut Entry, find: fn(&Value) -> Vec<Mention>) -> Result<()> {
        let mut object = entry.respelled()?;
        let mut fields = Vec::new();
        // From the last to the first, so that a change does not move those still to be made.
        for mention in find(&object).into_iter().rev() {
            if mention.image.is_ok()
                && let Some(relocated) = relocation::relocate(&self.relocations, &mention.text)?
                && let Some(Value::String(text)) = object.pointer_mut(&mention.pointer)
            {
                text.replace_range(mention.range.clone(), &relocated);
                fields.push(mention.field().to_owned());
                // A label or an address can look like an image, so the user must be able to check.
                if mention.is_guess {
                    let line = format!(
                        "{}: took {} for an image, and relocated it to {relocated}",
                        entry.location, mention.text
                    );
                    tracing::info!("{}", printable(&line));
                }
            }
        }
        // A field can be set only once in a text that is kept.
        fields.dedup();
        entry.update(&object, &fields)
    }
}

#[cfg(test)]
mod tests;
