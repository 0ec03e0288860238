//! Time for a request that must be made even after the deadline.

use std::time::Duration;

use crate::retry::Deadline;

impl Deadline {
    /// A deadline for one last request. The request gets the time that remains, but at least
    /// `least` and at most `most`.
    pub fn clamped(self, least: Duration, most: Duration) -> Self {
        Self::after(self.remaining().clamp(least, most))
    }
}
