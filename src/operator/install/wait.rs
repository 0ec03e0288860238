//! Sees an install through once OLM has its plans.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;

use super::Installation;
use crate::cluster::Kind;
use crate::error::Result;
use crate::json::{Fields, put};
use crate::operator::{Report, Tell, verify};

/// About as long as OLM's own retries last.
const BETWEEN_REMINDERS: Duration = Duration::from_secs(5);

impl Installation<'_> {
    /// Waits as [`verify`] does, and then clears away what the versions before have left.
    pub async fn see_through(&self, tell: Tell<'_>) -> Result<Vec<Report>> {
        let packages: Vec<_> = self.tasks.iter().map(|task| &*task.release.package).collect();
        let reports = tokio::select! {
            reports = verify(self.cluster, &packages) => reports?,
            never = self.keep_reminding() => match never {},
        };
        for (task, _) in self.tasks.iter().zip(&reports).filter(|(_, report)| report.running) {
            self.prune(task, tell).await?;
        }
        Ok(reports)
    }

    /// OLM checks a CSV's requirements eight times in a few seconds, and then not for minutes. A CRD
    /// that is established later does not wake it, but a CSV that is marked as unchecked does.
    async fn keep_reminding(&self) -> Infallible {
        let mark_unchecked = |csv: Option<&Value>| {
            let is_waiting = |csv: &&Value| {
                csv.phase() == "Pending" && csv.text("/status/reason") == "RequirementsNotMet"
            };
            Ok(csv.filter(is_waiting).cloned().map(|mut csv| {
                put(&mut csv, &["status", "reason"], "RequirementsUnknown");
                csv
            }))
        };
        let csvs = self.cluster.objects(Kind::CSV);
        loop {
            tokio::time::sleep(BETWEEN_REMINDERS).await;
            for name in self.tasks.iter().map(|task| task.release.csv.name()) {
                if let Err(error) = csvs.reconcile_status(name, mark_unchecked).await {
                    tracing::debug!("{}", error.message);
                }
            }
        }
    }
}
