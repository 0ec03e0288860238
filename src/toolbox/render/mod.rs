//! From bundles to the plain objects that run their operators on a cluster with no OLM. No I/O.

mod certificates;
mod deployments;
mod install;
mod options;
mod rbac;
mod reliance;
mod run;
mod serving;
mod shipped;
mod variables;

pub use self::options::{CertProvider, Options as RenderOptions};
pub use self::reliance::warnings;
pub use self::run::{Rendered, render};
