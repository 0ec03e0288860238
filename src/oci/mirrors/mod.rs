//! Where to ask for an image: `--mirror`, OpenShift's mirror sets, and containers'
//! `registries.conf`.

pub mod conf;
mod endpoints;
pub mod location;
pub mod sets;
mod table;

pub use self::endpoints::{MirrorFlag, Mirrors, PullEndpoint};
pub use self::sets::MirrorSet;
