//! The Role and the accounts that a RoleBinding expects in the operator's namespace.

use super::provided::Provided;
use crate::bundle::lint::context::Context;
use crate::bundle::lint::field::Field;

/// Kubernetes and OpenShift put these into each namespace.
const BUILT_IN_ACCOUNTS: [&str; 3] = ["default", "builder", "deployer"];

pub fn check(binding: Field<'_>, provided: &Provided<'_>, context: &Context<'_>) {
    let binding = binding.with_remedy("add it to the bundle, or correct the name");
    let role = binding.get("roleRef");
    if role.get("kind").text() == "Role" {
        provided.check_exists("Role", role.get("name"));
    }
    for subject in binding.get("subjects").items() {
        let name = subject.get("name");
        if subject.get("kind").text() == "ServiceAccount"
            && !subject.get("namespace").has_content()
            && name.has_content()
            && !BUILT_IN_ACCOUNTS.contains(&name.text())
            && !context.service_accounts.contains(name.text())
        {
            name.report(format_args!(
                "nothing in the bundle creates the ServiceAccount {:.253}",
                name.text()
            ));
        }
    }
}
