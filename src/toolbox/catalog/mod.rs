//! What only the `catalog` commands ask of a catalog.

mod faults;
mod upgrade;

pub use self::upgrade::upgrade_path;
