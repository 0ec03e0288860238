//! Whether a namespace has room for more objects. A dry run tells that for one at a time only.

use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::ListParams;

use super::client::Cluster;
use super::list::list_all;
use super::refusal::QUOTA_REMEDY;
use crate::error::{ErrorKind, Result};
use crate::reason::Reason;

#[derive(Debug, Default)]
pub struct Quotas(Vec<ResourceQuota>);

impl Quotas {
    /// A user who may not read the quotas gets none, and finds out from the write.
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let quotas = list_all(&cluster.api(), ListParams::default()).await;
        Ok(Self(ErrorKind::Refused.tolerated(quotas)?.unwrap_or_default()))
    }

    /// Fails unless `more` objects of the resource `plural` in `group` can be created.
    pub fn check(&self, group: &str, plural: &str, more: usize) -> Result<()> {
        let counted = if group.is_empty() {
            format!("count/{plural}")
        } else {
            format!("count/{plural}.{group}")
        };
        for quota in &self.0 {
            for key in [&counted, plural] {
                if let Some(room) = room(quota, key)
                    && room < more
                {
                    let name = quota.name_any();
                    let message = format!(
                        "exceeded quota {name}: it takes {more} more {plural}, \
                         and there is room for {room}"
                    );
                    return Err(ErrorKind::Refused
                        .because(message)
                        .reason(Reason::QuotaExceeded)
                        .help(QUOTA_REMEDY));
                }
            }
        }
        Ok(())
    }
}

/// Gives `None` if the quota does not limit `key`.
fn room(quota: &ResourceQuota, key: &str) -> Option<usize> {
    let status = quota.status.as_ref()?;
    let hard = parse_count(status.hard.as_ref()?.get(key)?)?;
    let used = status.used.as_ref().and_then(|used| parse_count(used.get(key)?));
    Some(hard.saturating_sub(used.unwrap_or(0)))
}

/// The API server writes 2000 as `2k`. A count in any larger unit is as good as no limit.
fn parse_count(Quantity(text): &Quantity) -> Option<usize> {
    match text.strip_suffix('k') {
        Some(thousands) => thousands.parse::<usize>().ok()?.checked_mul(1000),
        None => text.parse().ok(),
    }
}
