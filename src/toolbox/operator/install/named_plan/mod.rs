//! The plan that the user names with `--install-plan`, and into which we write the steps.
//!
//! The plan and its ConfigMaps remain the user's, so we delete neither. The ConfigMaps hold the
//! bundles as they came, whoever stored them. An object that we have to change is in its step
//! instead.

mod bundles;
mod checks;
mod lookups;
mod writer;

pub use self::bundles::{read_reusable, sources_of_plan};
pub use self::checks::{check, csvs_without_bundle};
pub use self::writer::PlanWriter;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::olm::InstallPlan;
use crate::store::Owner;

/// Fails for a plan that we may not write to, so that nothing is pulled for it.
pub async fn find_named_plan(cluster: &Cluster, name: &str) -> Result<InstallPlan> {
    let plan = Owner::find_plan(cluster, name).await?;
    checks::check_is_free(&plan)?;
    Ok(plan)
}
