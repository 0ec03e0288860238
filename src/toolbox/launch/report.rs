//! What became of each bundle, as lines of text and as JSON. No I/O.

use kube::ResourceExt;
use serde::Serialize;

use super::remarks::Remarks;
use crate::cli::termination::Line;
use crate::error::Result;
use crate::k8s::{Change, ObjectExt, Stored};
use crate::pack::labels::SOURCE_DIGEST;
use crate::pack::{ConfigMapExt, part_name};
use crate::reason::Reason;
use crate::store::StoredBundle;

pub struct Report {
    pub image: String,
    pub result: Result<Success>,
    pub remarks: Remarks,
}

pub enum Success {
    /// The Job runs, and we do not wait for it. Its ConfigMap will have the same name.
    Launched {
        job: String,
        change: Change,
    },
    Unpacked(Unpacked),
}

pub struct Unpacked {
    /// The names of all the parts, in order.
    configmaps: Vec<String>,
    digest: Option<String>,
    /// It is empty if the pod that could tell is gone.
    changes: Vec<Stored>,
}

impl Unpacked {
    pub fn new(stored: &StoredBundle, changes: Vec<Stored>) -> Self {
        let first = &stored.first;
        let mut configmaps = vec![first.name_any()];
        for place in first.later_slots() {
            configmaps.push(part_name(first.name(), place.slot));
        }
        let digest = first.annotation_opt(SOURCE_DIGEST).map(str::to_owned);
        Self { configmaps, digest, changes }
    }

    /// The change to the bundle as a whole.
    fn outcome(&self) -> String {
        match self.changes.first() {
            None => "unpacked".into(),
            Some(first) if self.changes.iter().all(|part| part.change == first.change) => {
                first.change.to_string()
            }
            Some(_) => Change::Configured.to_string(),
        }
    }
}

impl Report {
    /// The results to print, such as `configmap/NAME created`. A failure has none.
    pub fn lines(&self) -> Vec<Line> {
        match &self.result {
            Ok(Success::Launched { job, change }) => {
                vec![Line::Text(format!("job.batch/{job} {change}"))]
            }
            Ok(Success::Unpacked(Unpacked { configmaps, changes, .. })) if changes.is_empty() => {
                configmaps
                    .iter()
                    .map(|name| Line::Text(format!("configmap/{name} unpacked")))
                    .collect()
            }
            Ok(Success::Unpacked(unpacked)) => {
                unpacked.changes.iter().cloned().map(Line::Stored).collect()
            }
            Err(_) => Vec::new(),
        }
    }
}

/// What `-o` prints.
#[derive(Serialize)]
pub struct Summary<'a> {
    bundles: Vec<BundleSummary<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BundleSummary<'a> {
    image: &'a str,
    outcome: String,
    config_maps: &'a [String],
    digest: Option<&'a str>,
    #[serde(flatten)]
    remarks: &'a Remarks,
    error: Option<ErrorSummary<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ErrorSummary<'a> {
    reason: Reason,
    exit_code: u8,
    message: &'a str,
    help: Option<&'a str>,
}

impl<'a> Summary<'a> {
    pub fn of(reports: &'a [Report]) -> Self {
        Self { bundles: reports.iter().map(BundleSummary::of).collect() }
    }
}

impl<'a> BundleSummary<'a> {
    fn of(Report { image, result, remarks }: &'a Report) -> Self {
        let summary = |outcome: String| Self {
            image,
            outcome,
            config_maps: &[],
            digest: None,
            remarks,
            error: None,
        };
        match result {
            Ok(Success::Launched { job, .. }) => {
                Self { config_maps: std::slice::from_ref(job), ..summary("launched".into()) }
            }
            Ok(Success::Unpacked(unpacked)) => Self {
                config_maps: &unpacked.configmaps,
                digest: unpacked.digest.as_deref(),
                ..summary(unpacked.outcome())
            },
            Err(error) => {
                let error = ErrorSummary {
                    reason: error.reason,
                    exit_code: error.kind.exit_code(),
                    message: &error.message,
                    help: error.help.as_deref(),
                };
                Self { error: Some(error), ..summary("failed".into()) }
            }
        }
    }
}
