//! Reports what is wrong with a catalog or one of its packages.

use std::collections::BTreeMap;

use crate::catalog::Catalog;
use crate::catalog::package::{Fault, Package};

/// A mistake that is copied from entry to entry would otherwise fill the screen.
const MAX_WARNINGS: usize = 5;

impl Catalog {
    /// Gives each fault once, even if it affects several packages.
    pub fn faults(&self) -> Vec<&Fault> {
        let of_packages = self.packages.values().filter_map(|package| package.fault.as_ref());
        let all = self.stray_faults.iter().chain(of_packages);
        let by_message: BTreeMap<_, _> =
            all.map(|fault| (fault.to_error().message, fault)).collect();
        by_message.into_values().collect()
    }
}

impl Package {
    /// Warns of mistakes that leave the package usable for us, but not for OLM.
    pub fn warn_of_unreadable_fields(&self) {
        let requirements = self.bad_requirements.iter().map(|(name, place)| {
            place.invalid(&format!("OLM cannot read a requirement of {name}"))
        });
        let skip_ranges = self.bad_skip_ranges.iter().map(|(name, place)| {
            place.invalid(&format!(
                "opm cannot read the skipRange of {name}, and so does not serve this catalog"
            ))
        });
        for mistake in requirements.chain(skip_ranges).take(MAX_WARNINGS) {
            mistake.to_error().warn();
        }
    }
}
