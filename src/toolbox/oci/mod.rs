//! What only the toolbox does with images, keys and policies.

mod copy;
mod export;
mod remote;

pub use self::copy::{copy_below, tag_of_copy};
pub use self::export::pem;
