//! Looks up a condition in the status of one of OLM's objects.

use crate::olm::{Condition, Conditions};

impl Conditions {
    pub fn find(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn if_true(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type && condition.status == "True")
    }

    pub fn if_false(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type && condition.status == "False")
    }
}
