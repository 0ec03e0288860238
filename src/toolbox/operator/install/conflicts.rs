//! Finds the operators that OLM would not let run together with a new one. OLM itself finds them
//! only after it has overwritten their CRDs. No I/O.

use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::Targets;
use crate::toolbox::operator::problem::Problem;

/// `other` is another package's CSV, in the same namespace or among the sources.
pub fn in_same_namespace(new: &Csv, other: &Csv) -> Vec<Problem> {
    let mut conflicts = Vec::new();
    if let Some(crd) = common_crd(new, other) {
        conflicts.push(format!("owns the CRD {crd}"));
    }
    if new.name() == other.name() {
        conflicts.push("has that name for its CSV".into());
    }
    for deployment in &new.strategy().deployments {
        if other.has_deployment(&deployment.name) {
            conflicts.push(format!("has a Deployment named {}", deployment.name));
        }
    }

    let other_name = match other.package() {
        Some(package) => format!("{} of the package {package}", other.name()),
        None => other.name().to_owned(),
    };
    let mut problems = Vec::new();
    for conflict in conflicts {
        problems.push(
            Problem::new(
                format!("{} {conflict}, and so does {other_name}", new.name()),
                "use another namespace",
            )
            .reason(Reason::OperatorConflict),
        );
    }
    problems
}

/// `new` is to run in `namespace` and to watch `targets`. `other` is any CSV that is not a copy.
pub fn across_namespaces(
    new: &Csv,
    namespace: &str,
    targets: &Targets,
    other: &Csv,
) -> Option<Problem> {
    let other_namespace = other.namespace_name();
    // A CSV that has failed, as the loser of such a conflict does, must not block the winner's
    // upgrade.
    if other_namespace == namespace || other.is_terminating() || other.status.phase == "Failed" {
        return None;
    }
    let other_targets = other.targets()?;
    // OLM counts an operator's own namespace among those that it claims.
    let namespaces_overlap = targets.includes(other_namespace)
        || other_targets.includes(namespace)
        || !other_targets.0.is_disjoint(&targets.0);

    let conflict = if namespaces_overlap && let Some(crd) = common_crd(new, other) {
        format!("owns the CRD {crd} too")
    } else if other.name() == new.name() && other_targets.includes(namespace) {
        // OLM's copy of that CSV has the name that ours needs.
        "has the same name".into()
    } else {
        return None;
    };
    Some(
        Problem::new(
            format!(
                "{} cannot watch {targets} from {namespace}: {} in {other_namespace} {conflict}, \
             and watches {other_targets}",
                new.name(),
                other.name()
            ),
            format!("install into {other_namespace}, or give the two separate namespaces"),
        )
        .reason(Reason::OperatorConflict),
    )
}

fn common_crd<'a>(new: &'a Csv, other: &Csv) -> Option<&'a str> {
    let crd = new.spec.crds.owned.iter().find(|crd| other.owns_crd(&crd.name))?;
    Some(&crd.name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn csv(name: &str, crd: &str, targets: &str) -> Csv {
        let annotations = json!({crate::olm::labels::TARGET_NAMESPACES: targets});
        crate::k8s::view(&json!({
            "metadata": {"name": name, "namespace": "home", "annotations": annotations},
            "spec": {"customresourcedefinitions": {"owned": [{"name": crd}]}},
        }))
        .unwrap()
    }

    fn clashes(targets: &str, other: &Csv) -> bool {
        let targets = Targets::of(targets.split(','));
        across_namespaces(&csv("ours", "crd", ""), "own", &targets, other).is_some()
    }

    #[test]
    fn a_common_crd_clashes_only_where_the_namespaces_overlap() {
        for (ours, theirs) in [("", "a"), ("a", ""), ("a,b", "b,c"), ("home", "a"), ("a", "own")] {
            assert!(clashes(ours, &csv("theirs", "crd", theirs)), "{ours} and {theirs}");
            assert!(!clashes(ours, &csv("theirs", "another", theirs)), "{ours} and {theirs}");
        }
        assert!(!clashes("own,a", &csv("ours", "crd", "home,b")));
    }

    #[test]
    fn a_namesake_clashes_where_its_copy_lands() {
        assert!(clashes("own", &csv("ours", "another", "")));
        assert!(!clashes("a", &csv("ours", "another", "a")));
    }

    #[test]
    fn a_failed_operator_is_no_conflict() {
        let mut loser = csv("theirs", "crd", "");
        loser.status.phase = "Failed".into();
        assert!(!clashes("", &loser));
    }
}
