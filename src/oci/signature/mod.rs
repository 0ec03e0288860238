//! Verifies cosign's signatures, as `--verify-key` and containers-policy.json(5) demand them.
//!
//! [`SignatureRules`] say what an image needs, as [`SignatureRequirement`]s. `search` follows what is attached to the image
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
pub use self::demand::{SignatureRequirement, Verification};
pub use self::gate::read_verified;
#[cfg(fuzzing)]
pub use self::identity::SignedName;
pub use self::key::PublicKey;
#[cfg(fuzzing)]
pub use self::policy::Policy;
pub use self::policy::PolicySubject;
pub use self::rules::SignatureRules;
pub use self::search::{AttachmentPlace, Attachments, listed_in};
