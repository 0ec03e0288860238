//! Brings the `resources` of a kustomization up to date, and leaves each other line as it was typed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::k8s::{Json, merge};
use crate::text::{decoded, printable};
use crate::yaml::{self, Detail, ParseBudget, to_yaml};

const NEW_KUSTOMIZATION: &str =
    "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";

/// All are names of files.
pub struct Update<'a> {
    pub rendered: &'a [String],
    pub stale: &'a [String],
    pub was_rendered: &'a dyn Fn(&str) -> bool,
}

/// What takes the place of one entry of the list.
type Entries = Vec<Value>;

impl Update<'_> {
    /// The new text, unless the old one is right.
    pub fn apply(&self, before: &[u8]) -> Result<Option<String>, String> {
        let text = decoded(before)?;
        let mut expected = match yaml::to_values(before)?.as_slice() {
            [] => return self.apply(format!("{NEW_KUSTOMIZATION}{text}").as_bytes()),
            [only] if !matches!(only.at("resources"), Value::Null | Value::Array(_)) => {
                return Err("its `resources` is not a list".into());
            }
            [only] if only.is_object() => only.clone(),
            _ => return Err("it is not one map".into()),
        };
        let listed = expected.items("resources").to_vec();
        let places = self.places(&listed);
        if places.concat() == listed {
            return Ok(None);
        }
        merge(&mut expected, json!({"resources": places.concat()}));
        let is_right = |text: &String| {
            yaml::to_values(text.as_bytes()).is_ok_and(|it| it == [expected.clone()])
        };
        match edited(&text, &listed, &places).filter(is_right) {
            None if text.contains('#') => {
                Err("its comments would be lost; write `resources` with one entry on each line"
                    .into())
            }
            text => Ok(text.or_else(|| Some(to_yaml(&expected)))),
        }
    }

    /// One for each listed entry, or one for an empty list. A new file follows the one that is
    /// rendered before it, so that the order still applies.
    fn places(&self, listed: &[Value]) -> Vec<Entries> {
        let names = listed.iter().map(|it| it.text("").trim_start_matches("./"));
        let stale = BTreeSet::from_iter(self.stale.iter().map(String::as_str));
        let kept = |(name, it): (&str, &Value)| {
            Vec::from_iter((!stale.contains(name)).then(|| it.clone()))
        };
        let mut places = Vec::from_iter(names.clone().zip(listed).map(kept));
        places.resize(listed.len().max(1), Vec::new());
        let (known, mut place) = (BTreeMap::from_iter(names.zip(0..)), places.len() - 1);
        for name in self.rendered {
            match known.get(&**name) {
                Some(&index) => place = index,
                None if !listed.is_empty() && (self.was_rendered)(name) => {
                    tracing::info!("{} stays out of the kustomization", printable(name));
                }
                None => places.get_mut(place).into_iter().for_each(|it| it.push((**name).into())),
            }
        }
        places
    }
}

/// It may be wrong for a text in an unusual style, so the caller checks it.
fn edited(text: &str, listed: &[Value], places: &[Entries]) -> Option<String> {
    let document = yaml::first_document(text)?;
    let root = yaml::parse(&document, Detail::Whole, &ParseBudget::default()).ok()?.root;
    let mut lines = Vec::from_iter(text.lines().map(|it| vec![it.to_owned()]));
    // A node's line, and what stands before the node on it.
    let locate = |at: usize| {
        let before = text.get(..document.offset + at)?;
        Some((before.matches('\n').count(), before.rsplit('\n').next()?))
    };
    let entry = |lead: &str, it: &Value| format!("{lead}{}", to_yaml(it).trim_end());
    let member = root.members().iter().find(|it| it.key == "resources");
    let items = member.map_or(&[][..], |it| it.node.items());
    if items.first().and_then(|it| locate(it.at)).is_some_and(|it| it.1.trim() == "-") {
        for ((item, old), entries) in items.iter().zip(listed).zip(places) {
            let (line, lead) = locate(item.at)?;
            let line = lines.get_mut(line)?;
            line.retain(|_| entries.first() == Some(old));
            line.extend(entries.iter().filter(|it| *it != old).map(|it| entry(lead, it)));
        }
    } else {
        let (line, indent) = locate(member.or(root.members().first())?.at)?;
        let remark = member.and_then(|_| text.lines().nth(line)).unwrap_or_default();
        let remark = remark.find(" #").and_then(|at| remark.get(at..)).unwrap_or_default();
        let mut block = vec![format!("{indent}resources:{remark}")];
        block.extend(places.iter().flatten().map(|it| entry(&format!("{indent}- "), it)));
        match member {
            Some(_) => *lines.get_mut(line)? = block,
            None => lines.push(block),
        }
    }
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Some(lines.iter().flatten().flat_map(|line| [line, ending]).collect())
}
