//! Names who has a permission, and whose permissions they share.

use std::fmt::{self, Display};

use k8s_openapi::api::rbac::v1::Subject;

use super::request::{CLUSTER_ROLE, SERVICE_ACCOUNT, included_roles};

const GROUP: &str = "Group";
const ALL_ACCOUNTS: &str = "system:serviceaccounts";
const ALL_USERS: &str = "system:authenticated";

/// A binding's subject, or a role to which somebody may be bound.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    /// The namespace that a binding gives for an account or a group of accounts. Nothing says that
    /// the operator is installed there. It is empty for the operator's own accounts.
    pub namespace: &'a str,
}

impl<'a> Holder<'a> {
    pub fn new(kind: &'a str, name: &'a str) -> Self {
        Self { kind, name, namespace: "" }
    }

    pub fn account(name: &'a str) -> Self {
        Self::new(SERVICE_ACCOUNT, name)
    }

    pub fn of(subject: &'a Subject) -> Self {
        let Subject { kind, name, namespace, .. } = subject;
        if kind == SERVICE_ACCOUNT {
            Self { namespace: namespace.as_deref().unwrap_or_default(), ..Self::account(name) }
        } else if kind == "User"
            && let Some(account) = name.strip_prefix("system:serviceaccount:")
            && let Some((namespace, name)) = account.split_once(':')
            && !namespace.is_empty()
        {
            Self { namespace, ..Self::account(name) }
        } else if kind == GROUP
            && let Some(namespace) = name.strip_prefix("system:serviceaccounts:")
            && !namespace.is_empty()
        {
            Self { kind, name: ALL_ACCOUNTS, namespace }
        } else {
            Self::new(kind, name)
        }
    }

    pub fn is_account(self) -> bool {
        self.kind == SERVICE_ACCOUNT
    }

    /// This holder, and all others whose permissions it certainly has.
    pub fn with_groups(self) -> Vec<Self> {
        let mut holders = vec![self];
        let all_accounts = Self::new(GROUP, ALL_ACCOUNTS);
        if self.is_account() || (self.kind, self.name) == (GROUP, ALL_ACCOUNTS) {
            let neighbours = Self { namespace: self.namespace, ..all_accounts };
            holders.extend([neighbours, all_accounts, Self::new(GROUP, ALL_USERS)]);
        } else if self.kind == CLUSTER_ROLE {
            holders.extend(included_roles(self.name).iter().map(|name| Self { name, ..self }));
        }
        holders
    }
}

/// Writes the name without the kind. It is cut at a length that no legal name reaches.
impl Display for Holder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, namespace, .. } = self;
        if namespace.is_empty() {
            write!(f, "{name:.320}")
        } else if self.is_account() {
            write!(f, "{namespace:.100}/{name:.320}")
        } else {
            write!(f, "{name}:{namespace:.100}")
        }
    }
}
