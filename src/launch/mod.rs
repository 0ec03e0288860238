//! Runs `unpack` as Kubernetes Jobs that an InstallPlan owns, and tells how each ended.

pub mod pod;
