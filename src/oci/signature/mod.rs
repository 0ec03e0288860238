//! Verifies cosign's signatures, as `--verify-key` and containers-policy.json(5) require them.
//!
//! [`SignatureRules`] give the [`SignatureRequirement`]s for an image. `search` goes through what
//! is attached to the image until each is met, and [`read_verified`] holds back the layers until
//! then.

pub mod cosign;
mod fault;
mod gate;
pub mod identity;
pub mod key;
pub(super) mod layout;
pub mod payload;
pub mod policy;
mod policy_file;
pub mod policy_requirement;
mod repository;
mod requirement;
mod rules;
mod search;

pub use self::gate::read_verified;
pub use self::policy::PolicySubject;
pub use self::repository::SignatureRepository;
pub use self::requirement::{SignatureRequirement, Verification};
pub use self::rules::SignatureRules;
pub use self::search::{AttachmentPlace, Attachments, listed_in, verify};
