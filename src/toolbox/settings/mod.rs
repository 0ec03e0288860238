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
use crate::toolbox::images::mentions_in_csv;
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

    /// Edits the bundle's CSV. The config comes first, so that an image which it names in a
    /// variable is relocated too.
    pub fn apply_to(&self, bundle: &mut Bundle) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let failure = format!("cannot relocate the images of {}", printable(bundle.name()));
        bundle.edit_csv(|entry| {
            self.apply_config(entry)?;
            self.relocate_images(entry).map_err(|error| error.context(&failure))
        })
    }

    fn apply_config(&self, entry: &mut Entry) -> Result<()> {
        let mut csv = entry.respelled()?;
        self.config.apply_to_csv(&mut csv)?;
        entry.update(&csv, &SubscriptionConfig::fields_in_csv(&csv))
    }

    fn relocate_images(&self, entry: &mut Entry) -> Result<()> {
        let mut csv = entry.respelled()?;
        let mut fields = Vec::new();
        // From the last to the first, so that a change does not move those still to be made.
        for mention in mentions_in_csv(&csv).into_iter().rev() {
            if mention.image.is_ok()
                && let Some(relocated) = relocation::relocate(&self.relocations, &mention.text)?
                && let Some(Value::String(text)) = csv.pointer_mut(&mention.pointer)
            {
                text.replace_range(mention.range.clone(), &relocated);
                fields.push(mention.field().to_owned());
            }
        }
        // A field can be set only once in a text that is kept.
        fields.dedup();
        entry.update(&csv, &fields)
    }
}

#[cfg(test)]
mod tests;
