//! What the toolbox needs of a bundle beyond storing it: its objects as OLM decodes them, and a way
//! to edit them. No I/O.

mod conform;
mod crd_fields;
mod decoded;
mod edit;
mod respell;
mod yaml_edit;

pub use self::conform::{conform, drop_nulls};
pub use self::decoded::ObjectKey;
pub use self::edit::CSV_DEPLOYMENTS;
