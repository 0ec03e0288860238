//! The service account's token as a volume, for a pod in which only one container may have it.

use k8s_openapi::api::core::v1::{
    ConfigMapProjection, DownwardAPIProjection, DownwardAPIVolumeFile, KeyToPath,
    ObjectFieldSelector, ProjectedVolumeSource, ServiceAccountTokenProjection, Volume, VolumeMount,
    VolumeProjection,
};

use super::pod::read_only_mount;

const VOLUME: &str = "token";

/// Mounts the volume where a Kubernetes client in a pod looks for it.
pub fn mount() -> VolumeMount {
    read_only_mount(VOLUME, "/var/run/secrets/kubernetes.io/serviceaccount")
}

/// The three files that Kubernetes would otherwise mount in every container.
pub fn volume() -> Volume {
    let token = ServiceAccountTokenProjection { path: "token".into(), ..Default::default() };
    let ca = ConfigMapProjection {
        name: "kube-root-ca.crt".into(),
        items: Some(vec![KeyToPath { key: "ca.crt".into(), path: "ca.crt".into(), mode: None }]),
        optional: None,
    };
    let field = ObjectFieldSelector { field_path: "metadata.namespace".into(), api_version: None };
    let namespace = DownwardAPIVolumeFile {
        path: "namespace".into(),
        field_ref: Some(field),
        ..Default::default()
    };
    let namespace = DownwardAPIProjection { items: Some(vec![namespace]) };

    let sources = vec![
        VolumeProjection { service_account_token: Some(token), ..Default::default() },
        VolumeProjection { config_map: Some(ca), ..Default::default() },
        VolumeProjection { downward_api: Some(namespace), ..Default::default() },
    ];
    Volume {
        name: VOLUME.into(),
        projected: Some(ProjectedVolumeSource { sources: Some(sources), ..Default::default() }),
        ..Volume::default()
    }
}
