//! Assesses the OperatorGroups, without which OLM does nothing in a namespace. No I/O.

use super::advice::recheck_group;
use super::assessment::Assessment;
use super::cause::{Depth, Timeout};
use crate::reason::Reason;
use crate::toolbox::olm::OperatorGroup;
use crate::toolbox::operator::problem::Problem;

/// `depth` is that of the object that waits for the group.
pub fn diagnose(assessment: &mut Assessment, depth: Depth, groups: &[OperatorGroup]) {
    match groups {
        [] => {
            let problem = Problem::new(
                "the namespace has no OperatorGroup",
                "create one whose spec.targetNamespaces are those that the operator is to watch",
            )
            .reason(Reason::OperatorGroupUnsuitable);
            assessment.add_cause(depth, problem, Timeout::Short);
        }
        [group] => {
            // OLM leaves the condition in place when the account is removed from the spec.
            if group.status.conditions.if_true("OperatorGroupServiceAccount").is_some()
                && !group.spec.service_account_name.is_empty()
            {
                let mut problem = Problem::group_lacks_account(group);
                problem.help += &format!(" && {}", recheck_group(group));
                assessment.add_cause(depth, problem, Timeout::Short);
            } else if !group.is_reconciled() {
                assessment.add_cause(depth, Problem::group_not_reconciled(group), Timeout::Never);
            }
        }
        several => assessment.add_cause(depth, Problem::too_many_groups(several), Timeout::Short),
    }
}
