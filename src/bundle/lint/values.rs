//! Finds values that the API server takes, and that cannot work.

use std::collections::BTreeSet;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::field::Field;
use crate::bundle::{CRD_KIND, CSV_KIND, Code, Object};
use crate::k8s::{decode_base64, parse_quantity};
use crate::oci::reference::Reference;
use crate::olm::Csv;

/// No container starts with less memory than this.
const MIN_MEMORY_LIMIT: f64 = 6.0 * 1024.0 * 1024.0;
/// An amount under one page lacks its unit, or has `m` in place of `Mi`.
const MIN_BYTES: f64 = 4096.0;
/// So many cores are millicores that lack their `m`.
const MAX_CORES: f64 = 100.0;

pub fn check(root: Field<'_>, object: &Object) {
    let root = root.with_code(Code::UnusableValue);
    if object.kind == CSV_KIND {
        check_csv(root.get("spec"));
    } else if object.kind == CRD_KIND {
        check_ca_bundle(root.lenient().path("spec/conversion/webhook/clientConfig/caBundle"));
    }
}

fn check_csv(spec: Field<'_>) {
    for related in spec.get("relatedImages").items() {
        check_image(related.get("image"));
    }
    for deployment in spec.path("install/spec/deployments").items() {
        if deployment.path("spec/replicas").integer() == Some(0) {
            continue;
        }
        let pod = deployment.path("spec/template/spec");
        for container in pod.get("initContainers").items().chain(pod.get("containers").items()) {
            check_container(container);
        }
        for volume in pod.get("volumes").items() {
            check_bytes(volume.path("emptyDir/sizeLimit"), MIN_BYTES);
        }
    }
}

fn check_container(container: Field<'_>) {
    check_image(container.get("image"));
    for variable in container.get("env").items() {
        if Csv::is_image_variable(variable.get("name").text()) {
            check_scaffolded_image(variable.get("value"));
        }
    }
    check_variable_order(container);
    let policy = container.get("imagePullPolicy");
    if policy.text() == "Never" {
        policy
            .with_remedy("remove it")
            .report("the pod starts only on a node that has the image already");
    }

    let resources = container.get("resources");
    check_bytes(resources.path("limits/memory"), MIN_MEMORY_LIMIT);
    for path in ["requests/memory", "requests/ephemeral-storage", "limits/ephemeral-storage"] {
        check_bytes(resources.path(path), MIN_BYTES);
    }
    for cpu in [resources.path("limits/cpu"), resources.path("requests/cpu")] {
        if let Some(cores) = cpu.as_written().and_then(parse_quantity)
            && cores >= MAX_CORES
        {
            cpu.with_remedy("write thousandths of a core with m, as in 500m")
                .report(format_args!("{cpu} comes to {cores} whole cores"));
        }
    }
}

/// The kubelet expands `$(NAME)` only from `envFrom` and from the variables before this one.
fn check_variable_order(container: Field<'_>) {
    if container.get("envFrom").has_content() {
        return;
    }
    let variables = container.get("env").items();
    let mut undefined: BTreeSet<&str> =
        variables.clone().map(|variable| variable.get("name").text()).collect();
    for variable in variables {
        undefined.remove(variable.get("name").text());
        let value = variable.get("value");
        // `$$` is an escaped dollar sign.
        let references = value.text().split("$$").flat_map(|part| part.split("$(").skip(1));
        let mut names = references.filter_map(|rest| Some(rest.split_once(')')?.0));
        if let Some(name) = names.find(|name| undefined.contains(name)) {
            value.with_remedy("move that variable above this one").report(format_args!(
                "$({name:.100}) is not expanded, because that variable comes later"
            ));
        }
    }
}

fn check_bytes(field: Field<'_>, minimum: f64) {
    if let Some(bytes) = field.as_written().and_then(parse_quantity)
        && bytes > 0.0
        && bytes < minimum
    {
        field
            .with_remedy("write mebibytes with Mi, as in 128Mi; m means a thousandth of a byte")
            .report(format_args!("{field} comes to only {bytes} bytes"));
    }
}

fn check_image(image: Field<'_>) {
    let text = image.text();
    if !text.is_empty() && (text.contains("://") || Reference::parse(text).is_err()) {
        image
            .with_remedy("write it as REGISTRY/REPOSITORY:TAG or with a digest, and with no scheme")
            .report(format_args!("no mirroring tool can read the image \"{text:.100}\""));
    }
    check_scaffolded_image(image);
}

fn check_scaffolded_image(image: Field<'_>) {
    let text = image.text();
    if text.split(':').next() == Some("controller") {
        image.with_remedy("make the bundle with IMG set to the operator's image").report(
            format_args!("{text:.100} is the scaffold's placeholder, and no registry has it"),
        );
    }
}

fn check_ca_bundle(field: Field<'_>) {
    let Some(pem) = decode_base64(field.text()) else { return };
    if !pem.is_empty() && CertificateDer::from_pem_slice(&pem).is_err() {
        field
            .with_remedy("remove the field; OLM sets it for a ConversionWebhook in the CSV")
            .report("`caBundle` holds no certificate, so Kubernetes 1.31 and later never establish the CRD");
    }
}
