//! The search beside the plainest one that gives OLM's order, and on catalogs that would exhaust that.

use serde_json::Value;

use super::{Catalog, names_in};
use crate::support::catalogs::{blobs, generated};

fn of_type<'a>(bundle: &'a Value, r#type: &'a str) -> impl Iterator<Item = &'a Value> {
    bundle["properties"]
        .as_array()
        .unwrap()
        .iter()
        .filter(move |property| property["type"] == r#type)
        .map(|property| &property["value"])
}

/// `need` is the value of a property that requires something.
fn meets(bundle: &Value, need: &Value) -> bool {
    let inner = |kind: &str| Some(need.get(kind)?["constraints"].as_array()?.iter());
    if let Some(mut all) = inner("all") {
        all.all(|inner| meets(bundle, inner))
    } else if let Some(mut any) = inner("any").or(inner("not")) {
        any.any(|inner| meets(bundle, inner)) == need["not"].is_null()
    } else if let Some(inner) = need.get("gvk").or(need.get("package")) {
        meets(bundle, inner)
    } else if let Some(range) = need["versionRange"].as_str() {
        let (operator, bound) = range.split_at(range.len() - "1.0.0".len());
        let order =
            of_type(bundle, "olm.package").next().unwrap()["version"].as_str().unwrap().cmp(bound);
        let holds = [
            (">=", order.is_ge()),
            ("<=", order.is_le()),
            ("!", order.is_ne()),
            ("", order.is_eq()),
        ];
        bundle["package"] == need["packageName"] && holds.contains(&(operator, true))
    } else {
        of_type(bundle, "olm.gvk").any(|api| api == need)
    }
}

/// Tries every candidate of every need in turn. `all` are in OLM's order of preference.
fn solve<'a>(
    all: &[&'a Value],
    chosen: Vec<&'a Value>,
    needs: &[&'a Value],
) -> Option<Vec<&'a Value>> {
    let Some((need, rest)) = needs.split_first() else { return Some(chosen) };
    if chosen.iter().any(|bundle| meets(bundle, need)) {
        return solve(all, chosen, rest);
    }
    let clash = |a: &Value, b: &Value| {
        a["package"] == b["package"] || of_type(a, "olm.gvk").any(|api| meets(b, api))
    };
    let mut candidates = all
        .iter()
        .filter(|bundle| meets(bundle, need) && !chosen.iter().any(|other| clash(bundle, other)));
    candidates.find_map(|bundle| {
        let own = bundle["properties"].as_array().unwrap().iter();
        let own = own
            .filter(|property| property["type"] != "olm.package" && property["type"] != "olm.gvk")
            .map(|property| &property["value"]);
        solve(
            all,
            [&chosen[..], &[bundle]].concat(),
            &rest.iter().copied().chain(own).collect::<Vec<_>>(),
        )
    })
}

#[test]
fn jumping_back_and_learning_change_no_result() {
    let (root, mut solved) =
        (serde_json::json!({"packageName": "p0", "versionRange": ">=1.0.0"}), 0);
    for seed in 0..200 {
        let notation = generated(seed);
        let all = blobs(&notation);
        let mut channels =
            all.iter().filter(|blob| blob["schema"] == "olm.channel").collect::<Vec<_>>();
        channels.sort_by_key(|channel| channel["name"] != "stable");
        let entries =
            channels.iter().flat_map(|channel| channel["entries"].as_array().unwrap().iter().rev());
        let bundles = entries
            .map(|entry| all.iter().find(|blob| blob["name"] == entry["name"]).unwrap())
            .collect::<Vec<_>>();
        let expected = solve(&bundles, Vec::new(), &[&root]);

        let ran = Catalog::of(&notation).resolve("package:p0").exits(if expected.is_some() {
            0
        } else {
            5
        });
        if let Some(expected) = expected {
            let (chosen, expected) =
                (ran.json()["bundles"].take(), expected.into_iter().cloned().collect::<Value>());
            let [mut chosen, mut expected] = [&chosen, &expected].map(names_in);
            chosen.sort();
            expected.sort();
            assert_eq!(chosen, expected, "{notation}");
            solved += 1;
        }
    }
    assert!((100..195).contains(&solved), "{solved} had a solution");
}

fn lines(packages: usize, versions: usize, clauses: impl Fn(usize, usize) -> String) -> String {
    let all =
        (0..packages).flat_map(|package| (0..versions).map(move |version| (package, version)));
    all.map(|(package, version)| {
        format!("p{package} s {version}.0.0{}\n", clauses(package, version))
    })
    .collect()
}

#[test]
fn a_dead_end_below_many_choices_is_found_once() {
    let deep = lines(40, 10, |package, _| format!("; needs p{} >=0.0.0", package + 1));
    Catalog::of(&deep).resolve("package:p0").exits(5).says("requires package p40").says("…");

    let all = (0..=40).map(|package| format!("; needs p{package} >=0.0.0")).collect::<String>();
    let wide = lines(40, 10, |_, _| String::new()) + "a s 1.0.0" + &all;
    Catalog::of(&wide).resolve("package:a").exits(5).says("requires package p40");
}

#[test]
fn a_long_chain_is_resolved() {
    let chain = lines(5000, 1, |package, _| {
        format!("; provides K{package}; uses K{}", (package + 1) % 5000)
    });
    assert_eq!(
        Catalog::of(&chain).resolve("package:p0").exits(0).json()["bundles"][0]["package"],
        "p4999"
    );
}

#[test]
fn a_search_without_end_gives_up_and_says_so() {
    // Fourteen packages cannot each have another of thirteen APIs.
    let all = (0..14).map(|package| format!("; needs p{package} >=0.0.0")).collect::<String>();
    let pigeons = lines(14, 13, |_, version| format!("; provides K{version}")) + "a s 1.0.0" + &all;
    Catalog::of(&pigeons).resolve("package:a").exits(4).says("gave up the search");
}
