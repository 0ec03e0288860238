//! The Event that sums up a launch, which `kubectl describe installplan` shows.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};

use super::plan::Plan;
use super::report::Report;
use crate::cluster::Cluster;
use crate::error::Error;
use crate::names;
use crate::retry::STALL_TIMEOUT;
use crate::text::{count, printable};
use crate::toolbox::manifest::PROGRAM_NAME;

/// The API server's limit on an Event's message.
const MAX_MESSAGE_BYTES: usize = 1024;
/// A shorter piece of a failure or a warning would say too little.
const MIN_DETAIL_BYTES: usize = 200;
/// Enough for `; and 1000000 more`.
const ROOM_FOR_COUNT: usize = 20;
/// Recording the Event may take this long even if the deadline has passed.
const MIN_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct LaunchEvent {
    is_warning: bool,
    reason: String,
    message: String,
}

impl LaunchEvent {
    /// For a launch that has failed before it started any Job.
    pub fn of_failure(error: &Error) -> Self {
        let message = with_details("No bundle was launched".into(), &[describe(error)]);
        Self { is_warning: true, reason: error.reason.to_string(), message }
    }

    pub fn of_reports(reports: &[Report], has_waited: bool) -> Self {
        let bundles = count(reports.len(), "bundle");
        let errors: Vec<_> =
            reports.iter().filter_map(|report| report.result.as_ref().err()).collect();
        let failed = format!("{} of {bundles} failed", errors.len());
        let (reason, mut headline) = match Error::summing_up(&errors, failed) {
            Some(error) => (error.reason.to_string(), error.message),
            None if has_waited => ("Unpacked".into(), format!("Unpacked {bundles}")),
            None => ("UnpackLaunched".into(), format!("Launched {bundles}")),
        };

        let mut details: Vec<_> = errors.into_iter().map(describe).collect();
        let mut warnings: usize = 0;
        for Report { image, remarks, .. } in reports {
            warnings = warnings.saturating_add(remarks.warning_count());
            for finding in remarks.warning_findings() {
                details.push(format!("{} in {image}: {}", finding.code, finding.message));
            }
            for warning in &remarks.warnings {
                details.push(format!("{image}: {warning}"));
            }
        }
        if warnings > 0 {
            headline += &format!(", with {}", count(warnings, "warning"));
        }
        let is_warning = warnings > 0 || !details.is_empty();
        Self { is_warning, reason, message: with_details(headline, &details) }
    }

    /// A failure to record it is only a warning.
    pub async fn record(self, plan: &Plan, cluster: &Cluster) {
        let mut cluster = cluster.clone();
        cluster.deadline = cluster.deadline.clamped(MIN_TIMEOUT, STALL_TIMEOUT);
        if let Err(error) = cluster.api().create(&PostParams::default(), &self.about(plan)).await {
            Error::from(error).warn();
        }
    }

    fn about(self, plan: &Plan) -> Event {
        let owner = plan.owner.reference();
        let mut metadata = ObjectMeta {
            generate_name: Some(names::generated(&owner.name, &owner.uid) + "-"),
            ..ObjectMeta::default()
        };
        plan.extra_metadata.add_to(&mut metadata);
        let now = Time(Timestamp::now());
        Event {
            metadata,
            involved_object: ObjectReference {
                api_version: Some(owner.api_version),
                kind: Some(owner.kind),
                namespace: plan.namespace.clone(),
                name: Some(owner.name),
                uid: Some(owner.uid),
                ..ObjectReference::default()
            },
            type_: Some(if self.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(self.reason),
            message: Some(self.message),
            source: Some(EventSource { component: Some(PROGRAM_NAME.into()), host: None }),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..Event::default()
        }
    }
}

fn describe(error: &Error) -> String {
    format!("{}: {}", error.reason, error.message.replace('\n', "; "))
}

/// The details share the room, so that a long one does not hide the next.
fn with_details(mut message: String, details: &[String]) -> String {
    for (index, detail) in details.iter().enumerate() {
        let remaining = details.len() - index;
        let room = (MAX_MESSAGE_BYTES - ROOM_FOR_COUNT).saturating_sub(message.len());
        let separator = if index == 0 { ':' } else { ';' };
        let mut piece = format!("{separator} {}", printable(detail));
        let share = MIN_DETAIL_BYTES.max(room / remaining);
        if piece.len() > share {
            piece.truncate(piece.floor_char_boundary(share - '…'.len_utf8()));
            piece.push('…');
        }
        if piece.len() > room {
            return format!("{message}; and {remaining} more");
        }
        message += &piece;
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_detail_leaves_room_for_the_others_and_the_rest_are_counted() {
        let long = "é".repeat(2000);
        let two = with_details("Failed".into(), &[long.clone(), "short".into()]);
        assert!(two.starts_with("Failed: éé") && two.ends_with("é…; short"), "{two}");
        for number in 1..30 {
            let message = with_details("Failed".into(), &vec![long.clone(); number]);
            assert!(message.len() <= MAX_MESSAGE_BYTES);
            let left_out = number - message.matches('…').count();
            assert!(left_out == 0 || message.ends_with(&format!("; and {left_out} more")));
        }
    }
}
