//! The images that an operator needs. `images` lists them, and `--relocate` rewrites them.

mod list;
mod mentions;
mod signatures;
mod words;

pub use self::list::images_of;
pub use self::mentions::{
    Mention, may_be_workload, mentions_in_bundle, mentions_in_csv, mentions_in_variable,
    mentions_in_workload,
};
pub use self::signatures::with_signatures;
pub use self::words::split_transport;
