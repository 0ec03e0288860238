//! Turns bundles into the plain objects that run their operators on a cluster with no OLM. No I/O.
//!
//! The objects that we generate are built as k8s-openapi's types. What comes from the bundle stays
//! JSON, because those types would drop the fields that they do not know.

mod cert_manager;
mod certificates;
mod deployments;
mod labels;
mod operator;
mod options;
mod order;
mod rbac;
mod repeatable;
mod run;
mod serving;
mod shipped;
mod variables;
mod warnings;

pub use self::labels::{differ_only_in_labels, is_earlier_form_of};
pub use self::options::{CertProvider, RenderOptions};
pub use self::run::{Rendered, render};
pub use self::warnings::warnings;
