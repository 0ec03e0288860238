//! Every command that the Job does not run, with all the code that only those commands need.

mod bundle;
mod catalog;
mod cluster;
mod commands;
mod deadline;
mod diff;
mod images;
mod json;
mod kinds;
mod kustomization;
mod launch;
mod manifest;
mod names;
mod object_ext;
mod oci;
mod olm;
mod operator;
mod render;
mod settings;
mod source;
mod subscription_config;
mod termination;

#[cfg(fuzzing)]
pub use self::catalog::upgrade_path;
pub use self::commands::Command;
#[cfg(fuzzing)]
pub use self::oci::pem;
use crate::cli::validate::{CatalogCheck, ServerCheck};
use crate::error::Result;

/// What `validate --server` adds to the Job's `validate`. In a program without the toolbox, the
/// function of this name fails.
pub fn server_check() -> Result<ServerCheck> {
    Ok(|cluster, bundle| Box::pin(operator::server_findings(cluster, bundle)))
}

/// How `validate` checks a catalog. In a program without the toolbox, this gives `None`.
pub fn catalog_check() -> Option<CatalogCheck> {
    Some(|loader, source| Box::pin(catalog::findings(loader, source)))
}
