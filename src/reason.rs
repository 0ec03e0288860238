//! The stable name of each cause of failure.

use std::fmt::{self, Display};

use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::{Deserialize, Serialize};

/// Why something failed, for programs to match on. It displays as its variant's name, which is in
/// CamelCase like the reasons in Kubernetes' conditions and Events.
///
/// A later release may give a failure a more exact reason in place of one of the general ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// The general reason for [`ErrorKind::Unforeseen`](crate::ErrorKind::Unforeseen).
    InternalError,
    /// The general reason for [`ErrorKind::Usage`](crate::ErrorKind::Usage).
    InvalidArgument,
    /// The general reason for [`ErrorKind::Invalid`](crate::ErrorKind::Invalid).
    InvalidBundle,
    /// The general reason for [`ErrorKind::TooLarge`](crate::ErrorKind::TooLarge).
    LimitExceeded,
    /// The general reason for [`ErrorKind::Unavailable`](crate::ErrorKind::Unavailable).
    SourceUnavailable,
    /// The general reason for [`ErrorKind::Refused`](crate::ErrorKind::Refused).
    ClusterRefused,
    /// The general reason for [`ErrorKind::NotRunning`](crate::ErrorKind::NotRunning).
    OperatorNotRunning,
    /// The general reason for [`ErrorKind::Changed`](crate::ErrorKind::Changed).
    ChangeFound,
    /// The general reason for [`ErrorKind::Temporary`](crate::ErrorKind::Temporary).
    TemporaryFailure,

    /// A directory, a file or a ConfigMap that was named as a source does not exist.
    SourceNotFound,
    /// The registry has no such repository, tag or digest.
    ImageNotFound,
    /// The image is damaged, or is no container image.
    InvalidImage,
    /// A manifest or a blob does not have the digest or the size that it should.
    DigestMismatch,
    /// The registry accepts none of the credentials.
    RegistryUnauthorized,
    /// A setting forbids asking this registry.
    RegistryBlocked,
    /// The registry cannot be reached, or keeps failing.
    RegistryUnavailable,
    /// The registry has had too many requests.
    RateLimited,
    /// DNS does not know a server's name.
    HostNotFound,
    /// A server's certificate is not trusted.
    UntrustedCertificate,

    /// A signature is required, and the image has none.
    SignatureMissing,
    /// The image has signatures, but none is valid for it with the given keys.
    SignatureInvalid,
    /// The signature policy rejects the source.
    RejectedByPolicy,

    /// A catalog has a fault, or disagrees with a bundle that it lists.
    InvalidCatalog,
    /// No catalog has the package, the channel or the version.
    PackageNotFound,
    /// No choice of bundles meets all the requirements, or the cluster lacks what an operator
    /// needs.
    RequirementsNotMet,

    /// The bundle does not fit its ConfigMaps.
    BundleTooLarge,
    /// The ConfigMap has content that must not be replaced.
    ConfigMapInUse,
    /// The InstallPlan does not exist, is being deleted, or was created anew.
    InstallPlanNotFound,
    /// The namespace does not exist.
    NamespaceNotFound,
    /// The API server cannot be reached, or keeps failing.
    ClusterUnavailable,
    /// The API server does not accept the credentials, or there are none.
    ClusterUnauthorized,
    /// RBAC does not allow a request.
    Forbidden,
    /// A ResourceQuota has no room.
    QuotaExceeded,
    /// An admission webhook or policy has refused or changed an object.
    AdmissionDenied,

    /// A LimitRange refuses the resources of a Job's pod.
    LimitRangeViolated,
    /// A NetworkPolicy would keep a Job's pod from its registry.
    BlockedByNetworkPolicy,
    /// No node can take a Job's pod.
    PodUnschedulable,
    /// The node cannot pull the image of bundle-unpacker.
    UnpackerImageUnavailable,
    /// The node or an admission rule does not allow image volumes.
    ImageVolumeUnsupported,
    /// A volume, the network or a container of a Job's pod cannot be set up.
    PodNotStarted,
    /// The node has evicted a Job's pod, or has turned it away.
    PodStopped,
    /// A Job's container was killed at its memory limit.
    OutOfMemory,

    /// The InstallPlan has other steps, or belongs to a Subscription or to another install.
    InstallPlanInUse,
    /// The InstallPlan has not been approved.
    InstallPlanNotApproved,
    /// OLM cannot carry out a step of the InstallPlan.
    InstallPlanFailed,
    /// OLM is not installed, is too old, or does not react.
    OlmUnavailable,
    /// The namespace does not have exactly one OperatorGroup that suits the operator.
    OperatorGroupUnsuitable,
    /// A Subscription manages the operator.
    ManagedBySubscription,
    /// The operator is not one that `install` installed.
    InstalledByOtherMeans,
    /// Another operator, or another version, has the same CRDs or names.
    OperatorConflict,
    /// An object that belongs to something else would be overwritten.
    ObjectConflict,
    /// A newer version is installed.
    DowngradeRefused,
    /// The installed operator says `Upgradeable=False`.
    NotUpgradeable,
    /// A changed CRD does not suit its stored versions, its resources or its other users.
    CrdIncompatible,
    /// A changed CRD would drop values from its resources.
    DataLoss,
    /// Kubernetes does not allow a change in place, so the operator would have to be removed first.
    OutageRefused,
    /// Somebody has edited the installed CSV, and the install would drop that.
    CsvEdited,
    /// The namespace has no such operator.
    OperatorNotFound,
    /// The node cannot pull the operator's image.
    OperatorImageUnavailable,
    /// No node can take the operator's pod.
    OperatorUnschedulable,
    /// The operator's container exits, or runs out of memory.
    OperatorCrashed,

    /// The time that was allowed has run out.
    DeadlineExceeded,
    /// A signal has stopped the run.
    Interrupted,
}

impl Reason {
    /// Gives `None` for a name that this release does not know.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::deserialize(StrDeserializer::<ValueError>::new(name)).ok()
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_reason() {
        let manual = include_str!("../docs/reference.md");
        // serde's error for an unknown name lists all the known ones, each in backticks.
        let error = Reason::deserialize(StrDeserializer::<ValueError>::new("")).unwrap_err();
        let error = error.to_string();
        let (_, names) = error.split_once("one of ").unwrap();
        for name in names.split(", ") {
            assert!(manual.contains(name), "{name} is not in the manual");
            let reason = Reason::from_name(name.trim_matches('`')).unwrap();
            assert_eq!(format!("`{reason}`"), name);
        }
    }
}
