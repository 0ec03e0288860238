//! The labels by which `kubectl apply --prune` finds the objects of one operator.

use serde_json::{Value, json};

use super::repeatable;
use crate::bundle::CRD_KIND;
use crate::k8s::{Json, is_custom_group};
use crate::text::decoded;
use crate::toolbox::json::merge;
use crate::toolbox::names::readable_label;
use crate::yaml;

const PACKAGE: &str = "bundle-unpacker/rendered-package";
/// This tells apart the cluster-scoped objects of two installs.
const NAMESPACE: &str = "bundle-unpacker/rendered-namespace";

/// CRDs and the Namespace get none, since to prune one would delete all that it holds.
pub fn add(object: &mut Value, package: &str, namespace: &str) {
    let holds_others = matches!(object.text("kind"), CRD_KIND | "Namespace");
    if !holds_others || is_custom_group(object.text("apiVersion")) {
        let labels = json!({PACKAGE: readable_label(package), NAMESPACE: namespace});
        merge(object, json!({"metadata": {"labels": labels}}));
    }
}

/// Whether two rendered texts are the same object, which two operators can therefore share.
pub fn differ_only_in_labels(one: &[u8], other: &[u8]) -> bool {
    one == other || without_labels(one).is_some_and(|one| Some(one) == without_labels(other))
}

/// Whether `old` is what a release without these labels rendered in place of `new`, with no edit.
/// Both start with a comment.
pub fn is_earlier_form_of(old: &[u8], new: &[u8]) -> bool {
    let (Ok(text), Some(mut object)) = (decoded(old), without_labels(old)) else { return false };
    let as_rendered = yaml::to_values(old).ok().and_then(|mut values| values.pop());
    let is_unedited =
        as_rendered.is_some_and(|value| text.lines().skip(1).eq(yaml::to_yaml(&value).lines()));
    repeatable::prepare(&mut object);
    is_unedited && Some(object) == without_labels(new)
}

fn without_labels(text: &[u8]) -> Option<Value> {
    let mut object = yaml::to_values(text).ok()?.pop()?;
    merge(&mut object, json!({"metadata": {"labels": {PACKAGE: null, NAMESPACE: null}}}));
    Some(object)
}
