//! What the rules for one object need to know about the rest of the install.

use std::collections::BTreeSet;

use super::options::CheckOptions;
use crate::bundle::Bundle;

pub struct Context<'a> {
    /// Where the operator is to be installed, if that is known.
    pub namespace: Option<&'a str>,
    /// Whether the objects go straight to the API server.
    pub without_olm: bool,
    /// The ServiceAccounts that the install creates.
    pub service_accounts: BTreeSet<&'a str>,
    /// The PriorityClasses that the install creates.
    pub priority_classes: BTreeSet<&'a str>,
}

impl<'a> Context<'a> {
    pub fn new(bundle: &'a Bundle, options: &'a CheckOptions) -> Self {
        let mut service_accounts = bundle.csv.service_accounts();
        let mut priority_classes = BTreeSet::new();
        for (_, object) in bundle.objects() {
            if object.kind == "ServiceAccount" {
                service_accounts.insert(&object.name);
            } else if object.kind == "PriorityClass" {
                priority_classes.insert(object.name.as_str());
            }
        }
        Self {
            namespace: options.namespace.as_deref(),
            without_olm: options.without_olm,
            service_accounts,
            priority_classes,
        }
    }
}
