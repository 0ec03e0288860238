//! Finds references that nothing in the bundle meets. No API server sees these, because they lie
//! between objects or show only in a pod.
//!
//! All are warnings, since an administrator or the operator itself may make what is missing.

mod bindings;
mod pods;
mod ports;
mod provided;
mod services;

pub use self::provided::Provided;
use super::context::Context;
use super::field::Field;
use crate::bundle::{CRD_KIND, CSV_KIND, Code, Object};

pub fn check(root: Field<'_>, object: &Object, provided: &Provided<'_>, context: &Context<'_>) {
    let root = root.with_code(Code::MissingReference);
    match (object.kind.as_str(), object.group()) {
        (CSV_KIND, _) => {
            for deployment in root.path("spec/install/spec/deployments").items() {
                pods::check(deployment, provided);
            }
            ports::check_served_ports(root.get("spec"), provided);
        }
        (CRD_KIND, _) => services::check_conversion(root.lenient(), object, provided, context),
        ("Service", "") => ports::check_service(root.get("spec"), provided),
        ("ServiceAccount", "") => pods::check_pull_secrets(root, provided),
        ("RoleBinding", "rbac.authorization.k8s.io") => bindings::check(root, provided, context),
        ("ServiceMonitor", "monitoring.coreos.com") => {
            services::check_monitor(root.get("spec"), provided);
        }
        ("ConsolePlugin", "console.openshift.io") => {
            for path in ["spec/backend/service", "spec/service"] {
                services::check_reference(root.path(path), provided);
            }
        }
        _ => {}
    }
}
