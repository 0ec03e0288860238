//! Collects the faults that the rules find in one document.

use std::cell::RefCell;
use std::fmt::Display;

use crate::bundle::{Code, Severity};

/// The limit on the faults of one code in one document. More than a page of them helps nobody.
pub const MAX_FAULTS: usize = 25;

/// A finding that has only an offset so far, because working out a line and a column takes time.
pub struct Fault {
    pub code: Code,
    /// An offset in the document.
    pub at: usize,
    pub message: String,
    /// The message to show instead if the document may be a Secret.
    pub without_values: String,
    /// Replaces the code's own remedy.
    pub remedy: Option<&'static str>,
    /// The key that is missing, or else empty. All the keys missing from a map share its offset.
    pub(super) missing_key: String,
    /// The offsets of the keys in the map from which the field is missing.
    pub(super) siblings: Vec<usize>,
}

impl Fault {
    /// A fault of the whole document. The message must not quote it.
    pub fn of_document(code: Code, message: &str) -> Self {
        Self {
            code,
            at: 0,
            message: message.into(),
            without_values: message.into(),
            remedy: None,
            missing_key: String::new(),
            siblings: Vec::new(),
        }
    }

    fn covers(&self, at: usize, missing_key: &str) -> bool {
        self.at == at && (self.missing_key == missing_key || self.missing_key.is_empty())
    }

    fn yields_to(&self, code: Code) -> bool {
        self.code.severity() == Severity::Warning && code.severity() == Severity::Error
    }
}

#[derive(Default)]
pub struct Faults(RefCell<Vec<Fault>>);

impl Faults {
    pub fn into_vec(self) -> Vec<Fault> {
        self.0.into_inner()
    }

    /// Only the first fault at an offset is kept, so that one mistake gives one finding. But a
    /// warning never hides an error.
    pub(super) fn has_room_for(&self, code: Code, at: usize, missing_key: &str) -> bool {
        let faults = self.0.borrow();
        let is_reported =
            faults.iter().any(|fault| fault.covers(at, missing_key) && !fault.yields_to(code));
        !is_reported && faults.iter().filter(|fault| fault.code == code).count() < MAX_FAULTS
    }

    pub(super) fn push(&self, fault: Fault) {
        let mut faults = self.0.borrow_mut();
        faults.retain(|warning| !warning.covers(fault.at, &fault.missing_key));
        faults.push(fault);
    }

    /// An unknown key beside a missing field is part of the same mistake. If there is such an
    /// error for the key at `key_at`, this adds `message` to it and returns true.
    pub(super) fn add_to_missing_sibling(&self, key_at: usize, message: &impl Display) -> bool {
        let mut faults = self.0.borrow_mut();
        let error = faults.iter_mut().find(|fault| {
            fault.code.severity() == Severity::Error && fault.siblings.contains(&key_at)
        });
        match error {
            Some(error) if error.at != key_at => {
                error.message += &format!("; {message}");
                true
            }
            _ => false,
        }
    }
}
