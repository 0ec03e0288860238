//! Holds the parts of an object that no rule has explained yet.
//!
//! A rule claims a part once it has reported on it. Whatever nobody claims is reported by its path
//! in the end. So a field or a case that the rules overlook gives a plain line, and never silence.

use serde_json::Value;

use super::json::{Difference, differences};
use super::pair::Pair;
use super::shape::Shape;
use crate::toolbox::json::remove;

/// Each `path` has `/` between its keys.
#[must_use]
pub struct Rest(Pair<Value>);

impl Rest {
    pub fn of(values: Pair<Value>) -> Self {
        Self(values)
    }

    pub fn normalized(self, shape: Shape) -> Self {
        Self(self.0.map(|value| shape.normalized(value)))
    }

    /// Hands a part over to a comparison that answers for all of it.
    #[must_use]
    pub fn take(&mut self, path: &str) -> Pair<Value> {
        self.at(path).map(|part| part.map(Value::take).unwrap_or_default())
    }

    pub fn claim(&mut self, path: &str) {
        remove(&mut self.0.old, path);
        remove(&mut self.0.new, path);
    }

    /// Claims some members of the map at `path`, by their keys and values.
    pub fn claim_members(&mut self, path: &str, is_claimed: impl Fn(&str, &Value) -> bool) {
        let Pair { old, new } = self.at(path);
        for members in [old, new].into_iter().flatten().filter_map(Value::as_object_mut) {
            members.retain(|key, value| !is_claimed(key, value));
        }
    }

    /// Claims some items of the list at `path`.
    pub fn claim_items(&mut self, path: &str, is_claimed: impl Fn(&Value) -> bool) {
        for items in self.lists(path) {
            items.retain(|item| !is_claimed(item));
        }
    }

    /// Claims one field in some items of the list at `path`.
    pub fn claim_in_items(&mut self, path: &str, field: &str, is_claimed: impl Fn(&Value) -> bool) {
        for item in self.lists(path).flatten() {
            if is_claimed(item) {
                remove(item, field);
            }
        }
    }

    pub fn differences(self) -> Vec<Difference> {
        differences(self.0.as_ref())
    }

    fn at(&mut self, path: &str) -> Pair<Option<&mut Value>> {
        self.0.as_mut().map(|value| value.pointer_mut(&format!("/{path}")))
    }

    fn lists(&mut self, path: &str) -> impl Iterator<Item = &mut Vec<Value>> {
        let Pair { old, new } = self.at(path);
        [old, new].into_iter().flatten().filter_map(Value::as_array_mut)
    }
}
