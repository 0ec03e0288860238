//! The objects that OLM generates from a CSV, without OLM's own labels and owner references.

mod deployments;
mod rbac;
mod serving;

pub use self::deployments::deployments;
pub use self::rbac::{
    Account, READ_VERBS, USER_ROLES, binding, grant, namespaces_rule, permissions, service_accounts,
};
pub use self::serving::{
    secret_name, service_port, service_ports, webhook_configuration, webhooks,
};
pub use crate::olm::generated::service_name;
