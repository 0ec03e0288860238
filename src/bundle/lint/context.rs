//! What a rule for one object must know of the rest of the install.

use std::collections::BTreeSet;

use crate::bundle::valid::Bundle;

#[derive(Clone)]
pub struct Context<'a> {
    /// Where the operator is to be installed, if that is known.
    pub namespace: Option<&'a str>,
    /// Whether the objects go straight to the API server.
    pub without_olm: bool,
    /// The ServiceAccounts that the install creates.
    pub accounts: BTreeSet<&'a str>,
    pub priority_classes: BTreeSet<&'a str>,
}

impl<'a> Context<'a> {
    pub fn of(bundle: &'a Bundle, namespace: Option<&'a str>) -> Self {
        let names =
            |kind| bundle.objects().filter(move |(_, it)| it.kind == kind).map(|(_, it)| &*it.name);
        let accounts = names("ServiceAccount").chain(bundle.csv.service_accounts()).collect();
        Self {
            namespace,
            without_olm: false,
            accounts,
            priority_classes: names("PriorityClass").collect(),
        }
    }
}
