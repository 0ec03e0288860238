//! Whether a namespace has room for more objects. A dry run tells that for one at a time only.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::client::Cluster;
use super::refusal::QUOTA_REMEDY;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Kind, Object, resource};

type ResourceQuota = Object<(), QuotaStatus>;

#[derive(Debug, Deserialize)]
struct QuotaStatus {
    hard: BTreeMap<String, String>,
    used: BTreeMap<String, String>,
}

resource!(ResourceQuota, Kind::RESOURCE_QUOTA);

#[derive(Debug, Default)]
pub struct Quotas(Vec<ResourceQuota>);

impl Quotas {
    /// Whoever may not read them finds out as they write.
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        Ok(Self(ErrorKind::Refused.tolerated(cluster.api().list().await)?.unwrap_or_default()))
    }

    /// Fails unless `more` objects of `kind` can be created.
    pub fn check(&self, kind: &Kind, more: usize) -> Result<()> {
        let counted = format!("count/{}.{}", kind.plural, kind.group);
        for quota in self.0.iter().filter(|_| more > 0) {
            for key in [counted.trim_end_matches('.'), &kind.plural] {
                let number = |of: &BTreeMap<String, String>| number(of.get(key)?);
                let (hard, used) = (number(&quota.status.hard), number(&quota.status.used));
                let Some(room) = hard.map(|hard| hard.saturating_sub(used.unwrap_or(0))) else {
                    continue;
                };
                if room < more {
                    let (name, plural) = (quota.name(), &kind.plural);
                    let what =
                        format!("it takes {more} more {plural}, and there is room for {room}");
                    let message = format!("exceeded quota {name}: {what}");
                    return Err(ErrorKind::Refused.because(message).help(QUOTA_REMEDY));
                }
            }
        }
        Ok(())
    }
}

/// The API server writes 2000 as `2k`. A count in any larger unit is as good as no limit.
fn number(quantity: &str) -> Option<usize> {
    match quantity.strip_suffix('k') {
        Some(thousands) => thousands.parse::<usize>().ok()?.checked_mul(1000),
        None => quantity.parse().ok(),
    }
}
