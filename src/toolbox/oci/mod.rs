//! What only the toolbox does with images, keys and policies.

mod copy;
mod export;
mod remote;

pub use self::copy::copy_below;
pub use self::export::pem;
