//! The flags that change an operator's Deployments, which `install` and `render` share.

use std::ffi::OsString;
use std::path::Path;

use crate::error::{ErrorKind, Result};
use crate::toolbox::settings::{Relocation, SettingsChange};
use crate::toolbox::subscription_config::SubscriptionConfig;

#[derive(clap::Args, Debug)]
pub struct SettingsArgs {
    /// Set variables, resources and more, as a Subscription's spec.config
    // clap refuses an empty value for a path.
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: Option<OsString>,

    /// Have the operator use images that start with TO for those that start with FROM (repeatable)
    #[arg(long, value_name = "FROM=TO", hide_short_help = true)]
    relocate: Vec<String>,
}

impl SettingsArgs {
    pub fn read(&self) -> Result<SettingsChange> {
        let config = match &self.config {
            Some(path) if path.is_empty() => Some(SubscriptionConfig::default()),
            Some(path) => Some(SubscriptionConfig::read(Path::new(path))?),
            None => None,
        };
        let relocations = if self.relocate.is_empty() { None } else { Some(self.relocations()?) };
        Ok(SettingsChange { config, relocations })
    }

    fn relocations(&self) -> Result<Vec<Relocation>> {
        let mut relocations: Vec<Relocation> = Vec::new();
        for text in self.relocate.iter().filter(|text| !text.is_empty()) {
            // The value is not quoted, since someone may have put a password into it.
            let new = text.parse::<Relocation>().map_err(|error| {
                error.context("cannot use --relocate").help(
                    "start each side with a host, as in docker.io/library=mirror.example.com/hub",
                )
            })?;
            match relocations.iter().find(|earlier| earlier.prefix() == new.prefix()) {
                Some(earlier) if *earlier == new => {}
                Some(earlier) => {
                    return Err(ErrorKind::Usage
                        .because(format!("--relocate {earlier} contradicts --relocate {new}"))
                        .help("give each FROM once"));
                }
                None => relocations.push(new),
            }
        }
        Ok(relocations)
    }
}
