//! Lets an update keep the fields that our type does not have.
//!
//! We update with PUT, since the Roles that people give us often lack `patch`. But a newer API
//! server has fields that k8s-openapi's types lack, and our structs for OLM's objects have only the
//! fields that we use. A plain `replace` would delete all of those.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use kube::Resource;
use kube::core::ObjectMeta;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// An object of the type `K`. It serializes as the JSON that it came from, with the changes that
/// were made to it since.
#[derive(Clone, Debug)]
pub struct Lossless<K> {
    object: K,
    received: Value,
}

impl<K> Lossless<K> {
    /// The object as the API server sent it.
    pub fn received(&self) -> &Value {
        &self.received
    }
}

impl<K: Serialize + DeserializeOwned> Lossless<K> {
    /// Wraps an object that did not come from the API server.
    pub fn new(object: K) -> serde_json::Result<Self> {
        Ok(Self { received: serde_json::to_value(&object)?, object })
    }

    pub fn is_changed(&self) -> serde_json::Result<bool> {
        Ok(self.to_json()? != self.received)
    }

    fn to_json(&self) -> serde_json::Result<Value> {
        let before = serde_json::to_value(K::deserialize(&self.received)?)?;
        let after = serde_json::to_value(&self.object)?;
        Ok(with_changes(&self.received, &before, after))
    }
}

/// `before` is the part of `full` that our type sees, and `after` is that part as it is to be.
pub fn with_changes(full: &Value, before: &Value, after: Value) -> Value {
    if *before == after {
        return full.clone();
    }
    match (full, before, after) {
        (Value::Object(full), Value::Object(before), Value::Object(after)) => {
            let mut result = full.clone();
            result.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
            for (key, new) in after {
                let value = match (full.get(&key), before.get(&key)) {
                    (Some(full), Some(old)) => with_changes(full, old, new),
                    // Our type has filled in a default, and nobody has changed it.
                    (None, Some(old)) if *old == new => continue,
                    _ => new,
                };
                result.insert(key, value);
            }
            Value::Object(result)
        }
        (Value::Array(full), Value::Array(before), Value::Array(after)) => {
            Value::Array(list_with_changes(full, before, after))
        }
        (_, _, after) => after,
    }
}

/// An item that is unchanged is found wherever it has moved. In a list that has kept its length,
/// any other item is taken to be an edit of the item that stood in its place.
fn list_with_changes(full: &[Value], before: &[Value], after: Vec<Value>) -> Vec<Value> {
    let has_same_length = after.len() == before.len();
    let mut unused: Vec<_> = full.iter().zip(before).map(Some).collect();
    let mut origins = Vec::new();
    for new in &after {
        let same = unused.iter_mut().find(|item| item.is_some_and(|(_, old)| old == new));
        origins.push(same.and_then(Option::take));
    }
    if has_same_length {
        for (origin, in_its_place) in origins.iter_mut().zip(unused) {
            *origin = origin.or(in_its_place);
        }
    }
    let mut result = Vec::new();
    for (new, origin) in after.into_iter().zip(origins) {
        result.push(match origin {
            Some((full, old)) => with_changes(full, old, new),
            None => new,
        });
    }
    result
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Lossless<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let received = Value::deserialize(deserializer)?;
        let object = K::deserialize(&received).map_err(D::Error::custom)?;
        Ok(Self { object, received })
    }
}

impl<K: Serialize + DeserializeOwned> Serialize for Lossless<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<K> Deref for Lossless<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

impl<K> DerefMut for Lossless<K> {
    fn deref_mut(&mut self) -> &mut K {
        &mut self.object
    }
}

impl<K: Resource> Resource for Lossless<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic_type: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic_type)
    }

    fn group(dynamic_type: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic_type)
    }

    fn version(dynamic_type: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic_type)
    }

    fn plural(dynamic_type: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic_type)
    }

    fn meta(&self) -> &ObjectMeta {
        self.object.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.object.meta_mut()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Container, Pod};
    use kube::ResourceExt;
    use serde_json::json;

    use super::*;

    fn received() -> Value {
        json!({
            "metadata": {"name": "p", "labels": {"a": "1", "b": "2"}, "future": 1},
            "spec": {
                "future": 2,
                "containers": [{"name": "x", "future": 3}, {"name": "y", "future": 4}],
            },
        })
    }

    fn edited(edit: impl Fn(&mut Pod)) -> Value {
        let mut pod: Lossless<Pod> = serde_json::from_value(received()).unwrap();
        edit(&mut pod);
        serde_json::to_value(&pod).unwrap()
    }

    fn with_containers(edit: impl Fn(&mut Vec<Container>)) -> Value {
        edited(|pod| edit(&mut pod.spec.as_mut().unwrap().containers))["spec"]["containers"].take()
    }

    #[test]
    fn only_the_edit_is_written() {
        assert_eq!(edited(|_| {}), received());
        let mut expected = received();
        expected["metadata"]["labels"] = json!({"b": "2"});
        assert_eq!(edited(|pod| drop(pod.labels_mut().remove("a"))), expected);
    }

    #[test]
    fn an_item_keeps_its_unknown_fields_when_it_moves_or_changes() {
        let (x, y) = (json!({"name": "x", "future": 3}), json!({"name": "y", "future": 4}));
        assert_eq!(with_containers(|all| drop(all.remove(0))), json!([y]));
        assert_eq!(with_containers(|all| all.reverse()), json!([y, x]));
        assert_eq!(
            with_containers(|all| all[1].image = Some("i".into())),
            json!([x, {"name": "y", "image": "i", "future": 4}])
        );
    }
}
