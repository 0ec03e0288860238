//! The rules for a pod's volumes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Volume, VolumeProjection};

use super::field::{Field, check_unique};
use super::{environment, metadata, resources};
use crate::k8s::{field_names, parse_quantity};
use crate::names::{self, DNS_LABEL, DNS_SUBDOMAIN, RELATIVE_PATH, Rule};
use crate::olm::generated::CERTIFICATES;

/// The fields that a source requires. The sources of drivers that Kubernetes has removed are left
/// out.
const REQUIRED_FIELDS: [(&str, &[&str]); 8] = [
    ("configMap", &["name"]),
    ("secret", &["secretName"]),
    ("persistentVolumeClaim", &["claimName"]),
    ("ephemeral", &["volumeClaimTemplate"]),
    ("hostPath", &["path"]),
    ("csi", &["driver"]),
    ("nfs", &["server", "path"]),
    ("iscsi", &["targetPortal", "iqn"]),
];
const HOST_PATH_TYPES: [&str; 7] = [
    "Directory",
    "DirectoryOrCreate",
    "File",
    "FileOrCreate",
    "Socket",
    "CharDevice",
    "BlockDevice",
];
const ACCESS_MODES: [&str; 4] =
    ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
/// What a file's `fieldRef` may select, besides one label or annotation.
const POD_FIELD_PATHS: [&str; 5] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.labels",
    "metadata.annotations",
];

pub const HOST_PATH: Rule =
    Rule { holds: |text| text.split('/').all(|step| step != ".."), words: "a path with no '..'" };
const ABSOLUTE_PATH: Rule =
    Rule { holds: |text| text.starts_with('/'), words: "a path that starts with '/'" };
const FILE_PATH: Rule =
    Rule { holds: |text| (RELATIVE_PATH.holds)(text) && !text.starts_with(".."), ..RELATIVE_PATH };
const DRIVER: Rule = Rule {
    holds: |text| text.len() <= 63 && names::is_dns_subdomain(&text.to_ascii_lowercase()),
    words: "a domain of at most 63 characters",
};
const ISCSI_NAME: Rule = Rule {
    holds: |text| ["iqn.", "eui", "naa"].iter().any(|prefix| text.starts_with(prefix)),
    words: "a name that starts with iqn., eui. or naa.",
};

/// Gives the name of each volume, including those that OLM adds, and whether it comes from a claim.
pub fn check_all(volumes: Field<'_>, gets_certificates: bool) -> BTreeMap<&str, bool> {
    let added_by_olm: &[(&str, &str)] = if gets_certificates { &CERTIFICATES } else { &[] };
    // OLM replaces a volume that has the name of one of its own.
    let kept = volumes.items().filter(|volume| {
        added_by_olm.iter().all(|(name, _path)| *name != volume.get("name").text())
    });
    check_unique(kept.clone().map(|volume| volume.get("name")), "volumes");

    let mut names: BTreeMap<_, _> = added_by_olm.iter().map(|(name, _)| (*name, false)).collect();
    for volume in kept {
        check(volume);
        let is_claim = volume.get_each(&["persistentVolumeClaim", "ephemeral"]).next().is_some();
        names.insert(volume.get("name").text(), is_claim);
    }
    names
}

fn check(volume: Field<'_>) {
    volume.get("name").required().follows(DNS_LABEL);
    let mut sources = field_names::<Volume>().to_vec();
    sources.retain(|field| *field != "name");
    volume.has_at_most_one_of(&sources);
    for (source, required_keys) in REQUIRED_FIELDS {
        for source in volume.get_each(&[source]) {
            for key in required_keys {
                source.get(key).required();
            }
        }
    }

    for source in volume.get_each(&["configMap", "secret", "downwardAPI"]) {
        check_mode(source.get("defaultMode"));
        check_files(source);
    }
    check_projected(volume.get("projected"));
    check_claim_template(volume.path("ephemeral/volumeClaimTemplate"));

    let size_limit = volume.path("emptyDir/sizeLimit");
    if size_limit.as_written().and_then(parse_quantity).is_some_and(|size| size < 0.0) {
        size_limit.must_be("0 or more");
    }
    volume.path("hostPath/path").follows(HOST_PATH);
    volume.path("hostPath/type").one_of(&HOST_PATH_TYPES);
    volume.path("nfs/path").follows(ABSOLUTE_PATH);
    volume.path("iscsi/iqn").follows(ISCSI_NAME);
    volume.path("iscsi/lun").within(0..=255);
    volume.path("csi/driver").follows(DRIVER);
    for secret in volume.get("csi").get_each(&["nodePublishSecretRef"]) {
        secret.get("name").required().follows(DNS_SUBDOMAIN);
    }
}

fn check_mode(mode: Field<'_>) {
    mode.with_remedy("write the mode in octal, as 0644, or as 420").within(0..=0o777);
}

/// For a ConfigMap, a Secret or the downward API.
fn check_files(source: Field<'_>) {
    for file in source.get("items").items() {
        file.get("path").required().follows(FILE_PATH);
        check_mode(file.get("mode"));
        if source.key != "downwardAPI" {
            file.get("key").required();
            continue;
        }
        file.has_exactly_one_of(&["fieldRef", "resourceFieldRef"]);
        environment::check_field_ref(file.get("fieldRef"), &POD_FIELD_PATHS);
        for reference in file.get_each(&["resourceFieldRef"]) {
            reference.get("containerName").required();
            environment::check_resource_field_ref(reference);
        }
    }
}

fn check_projected(projected: Field<'_>) {
    check_mode(projected.get("defaultMode"));
    let mut paths = Vec::new();
    for projection in projected.get("sources").items() {
        projection.has_at_most_one_of(field_names::<VolumeProjection>());
        for source in projection.get_each(&["configMap", "secret", "downwardAPI"]) {
            if source.key != "downwardAPI" {
                source.get("name").required();
            }
            check_files(source);
            paths.extend(source.get("items").items().map(|file| file.get("path")));
        }
        for token in projection.get_each(&["serviceAccountToken"]) {
            token.get("path").required().follows(FILE_PATH);
            token.get("expirationSeconds").within(600..=1 << 32);
        }
    }
    check_unique(paths.into_iter(), "files");
}

fn check_claim_template(template: Field<'_>) {
    if !template.has_content() {
        return;
    }
    metadata::check_labels(template.path("metadata/labels"));
    metadata::check_annotations(template.path("metadata/annotations"));
    for name in template.get("metadata").get_each(&["name", "namespace"]) {
        if name.has_content() {
            name.report_key(format_args!("the template of a claim may not have {name}"));
        }
    }

    let spec = template.get("spec").required();
    if !spec.has_content() {
        return;
    }
    for mode in spec.get("accessModes").required().items() {
        mode.required().one_of(&ACCESS_MODES);
    }
    spec.get("storageClassName").follows(DNS_SUBDOMAIN);
    spec.get("volumeMode").not_empty().one_of(&["Filesystem", "Block"]);
    metadata::check_selector(spec.get("selector"));
    let storage = spec.path("resources/requests").strict().get("storage").required();
    if resources::quantity(storage).is_some_and(|size| size <= 0.0) {
        storage.must_be("more than 0");
    }
}
