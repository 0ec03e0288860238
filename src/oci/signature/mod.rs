//! Verifies cosign's signatures, as `--verify-key` and containers-policy.json(5) demand them.
//!
//! [`Rules`] say what an image needs, as [`Demand`]s. `search` follows what is attached to the image
//! until each is met, and [`read_verified`] keeps the layers from their reader until then.

mod claim;
mod demand;
mod gate;
mod identity;
mod key;
pub(super) mod layout;
mod policy;
mod policy_file;
mod requirement;
mod rules;
mod search;

#[cfg(fuzzing)]
pub use self::claim::{Signature, check_payload};
pub use self::demand::{Demand, Verification};
pub use self::gate::read_verified;
#[cfg(fuzzing)]
pub use self::identity::Identity;
pub use self::key::Key;
#[cfg(fuzzing)]
pub use self::policy::Policy;
pub use self::policy::Subject;
pub use self::rules::Rules;
pub use self::search::{Attachments, Place, listed_in};
