//! Where to ask for an image: `--mirror`, OpenShift's mirror sets, and containers' `registries.conf`.

pub mod conf;
mod endpoints;
mod location;
pub mod sets;
mod table;

pub use self::endpoints::{MirrorFlag, Mirrors, PullEndpoint};
pub use self::location::{copy_below, parse_location};
