//! Operators that OLM would not let run beside a bundle's. It finds that out only after it has
//! overwritten their CRDs. No I/O.

use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::toolbox::olm::Targets;
use crate::toolbox::operator::problem::Problem;

/// `neighbour` is another package's CSV, in the same namespace or among the sources.
pub fn beside(wanted: &Csv, neighbour: &Csv) -> Vec<Problem> {
    let (ours, theirs) = (wanted.name(), neighbour.name());
    let theirs =
        neighbour.package().map_or(theirs.into(), |it| format!("{theirs} of the package {it}"));
    let mut clashes =
        Vec::from_iter(common_crd(wanted, neighbour).map(|crd| format!("owns the CRD {crd}")));
    if ours == neighbour.name() {
        clashes.push("has that name for its CSV".into());
    }
    let common =
        wanted.strategy().deployments.iter().filter(|it| neighbour.has_deployment(&it.name));
    clashes.extend(common.map(|it| format!("has a Deployment named {}", it.name)));
    let help = "remove that operator first, or use another namespace";
    clashes
        .iter()
        .map(|clash| Problem::new(format!("{ours} {clash}, and so does {theirs}"), help))
        .collect()
}

/// `wanted` is to run in the namespace `own` and watch `targets`. `other` is any CSV but a copy.
pub fn across(wanted: &Csv, own: &str, targets: &Targets, other: &Csv) -> Option<Problem> {
    let (name, home) = (other.name(), other.namespace_name());
    // One that has lost such a contest must not stand in the way of the winner's upgrade.
    if home == own || other.is_terminating() || other.status.phase == "Failed" {
        return None;
    }
    let theirs = other.targets()?;
    // OLM counts an operator's own namespace among those that it claims.
    let overlap = targets.includes(home)
        || theirs.includes(own)
        || theirs.0.iter().any(|namespace| targets.0.contains(namespace));
    let clash = match common_crd(wanted, other) {
        Some(crd) if overlap => format!("owns the CRD {crd} too"),
        // OLM's copy of that CSV has the name that ours needs.
        _ if name == wanted.name() && theirs.includes(own) => "has the same name".into(),
        _ => return None,
    };
    let ours = format!("{} cannot watch {targets} from {own}", wanted.name());
    Some(Problem::new(
        format!("{ours}: {name} in {home} {clash}, and watches {theirs}"),
        format!("install into {home}, remove that operator, or give the two separate namespaces"),
    ))
}

fn common_crd<'a>(wanted: &'a Csv, other: &Csv) -> Option<&'a str> {
    let mut ours = wanted.spec.crds.owned.iter().map(|crd| crd.name.as_str());
    ours.find(|name| other.owns_crd(name))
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
        across(&csv("ours", "crd", ""), "own", &targets, other).is_some()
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
