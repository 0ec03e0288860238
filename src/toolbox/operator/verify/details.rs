//! Completes a report with what no watch provides: a crashed container's log, and skipped
//! manifests.

use std::time::Duration;

use futures_util::AsyncReadExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Api, LogParams, PartialObjectMeta};

use super::assessment::Assessment;
use super::cause::CrashedContainer;
use super::report::Report;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::names::is_dns_label;
use crate::pack::labels::SKIPPED;
use crate::text::printable;
use crate::toolbox::olm::BundleReference;

/// This is enough for the end of a stack trace, and still fits one screen.
const LOG_LINES: i64 = 20;
const LOG_BYTES: i64 = 16 << 10;
/// Logs are read after the deadline too, within the grace period that a run has.
const MIN_LOG_TIMEOUT: Duration = Duration::from_millis(1500);
/// A kubelet that cannot be reached must not delay a cause that is known.
const MAX_LOG_TIMEOUT: Duration = Duration::from_secs(10);

/// Also logs the report's warnings.
pub async fn complete_report(cluster: &Cluster, assessment: Assessment) -> Report {
    let mut cluster = cluster.clone();
    cluster.deadline = cluster.deadline.clamped(MIN_LOG_TIMEOUT, MAX_LOG_TIMEOUT);

    let mut report = assessment.report;
    report.namespace = cluster.namespace.clone();
    if let Some(crashed) = &assessment.crashed {
        report.log = last_log_lines(&cluster, crashed).await;
    }
    if let Some(configmap) = &assessment.bundle_configmap {
        for manifest in skipped_manifests(&cluster, configmap).await {
            let warning =
                format!("it lacks a manifest of its bundle, which OLM skipped: {manifest}");
            report.warnings.push(warning);
        }
    }
    for warning in &report.warnings {
        tracing::warn!("{}", printable(&format!("{}: {warning}", report.name)));
    }
    report
}

/// Empty if the ConfigMap cannot be read.
async fn skipped_manifests(cluster: &Cluster, reference: &BundleReference) -> Vec<String> {
    if !is_dns_label(&reference.namespace) {
        return Vec::new();
    }
    let api: Api<PartialObjectMeta<ConfigMap>> = cluster.api_in(&reference.namespace);
    match api.get(&reference.name).await {
        Ok(configmap) => configmap.annotation(SKIPPED).lines().map(str::to_owned).collect(),
        Err(_) => Vec::new(),
    }
}

/// A log that cannot be read must not hide the cause that is known.
async fn last_log_lines(cluster: &Cluster, crashed: &CrashedContainer) -> Vec<String> {
    // Whether the crashed run is the previous one depends on the moment, and on the kubelet's
    // version.
    for previous in [true, false] {
        match read_log(cluster, crashed, previous).await {
            // The kubelet sends this text with the status 200.
            Ok(log) if log.starts_with("unable to retrieve container logs") => {}
            Ok(log) => return log.lines().map(str::to_owned).collect(),
            Err(error) => tracing::debug!("{}", error.message),
        }
    }
    Vec::new()
}

/// `Api::logs` would fail on a log that is not UTF-8, or that the limit cuts within a character.
async fn read_log(cluster: &Cluster, crashed: &CrashedContainer, previous: bool) -> Result<String> {
    let params = LogParams {
        container: Some(crashed.container.clone()),
        previous,
        tail_lines: Some(LOG_LINES),
        limit_bytes: Some(LOG_BYTES),
        ..LogParams::default()
    };
    let api: Api<Pod> = cluster.api();
    let mut stream = Box::pin(api.log_stream(&crashed.pod, &params).await?);
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.map_err(kube::Error::ReadEvents)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
