//! Parsers for flag values, so that a typing mistake is a usage error and not a refusal by the
//! cluster.

use std::time::Duration;

pub use crate::names::{namespace, object_name};
use crate::source::Source;

/// As with kubectl, 0 means no limit.
pub fn timeout(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|_| "give a time such as 30s or 5m")?;
    Ok(if duration.is_zero() { Duration::MAX } else { duration })
}

pub fn sources(arguments: &[String]) -> crate::error::Result<Vec<Source>> {
    arguments.iter().map(|text| text.parse()).collect()
}

pub const SOURCE_HELP: &str = "A directory, an image, package:NAME[/CHANNEL][@VERSION], \
    configmap:[NAMESPACE/]NAME, oci:DIR, oci-archive:FILE or docker-archive:FILE; \
    dir:PATH or docker://IMAGE says which of the first two is meant";
