//! The flags that label and annotate the objects that we create.

use std::collections::BTreeMap;

use crate::error::{ErrorKind, Result};
use crate::k8s::ExtraMetadata;
use crate::text::printable;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Labels and annotations")]
pub struct MetadataArgs {
    /// Put this label on each object of our own (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value, value_delimiter = ',')]
    #[arg(env = "BUNDLE_UNPACKER_LABEL")]
    label: Vec<(String, String)>,

    /// Put this annotation on each object of our own (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    #[arg(env = "BUNDLE_UNPACKER_ANNOTATION")]
    annotation: Vec<(String, String)>,
}

impl MetadataArgs {
    pub fn extra_metadata(&self) -> Result<ExtraMetadata> {
        let extra = ExtraMetadata {
            labels: to_map("--label", &self.label)?,
            annotations: to_map("--annotation", &self.annotation)?,
        };
        extra.check()?;
        Ok(extra)
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

fn to_map(flag: &str, pairs: &[(String, String)]) -> Result<BTreeMap<String, String>> {
    let mut map = BTreeMap::new();
    for (key, value) in pairs {
        if map.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
            let message = format!("{flag} gives {} two different values", printable(key));
            return Err(ErrorKind::Usage.because(message));
        }
    }
    Ok(map)
}
