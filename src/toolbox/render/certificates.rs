//! Has cert-manager or OpenShift issue a serving certificate, and tell the API server its CA.

use serde_json::{Value, json};

use super::options::CertProvider;
use crate::k8s::{Kind, Manifest, merge};
use crate::names::readable_label;
use crate::toolbox::olm::generated;

/// OLM's own term, two years, and its margin.
const DURATION: &str = "17520h0m0s";
const RENEW_BEFORE: &str = "24h0m0s";

#[derive(Clone, Copy)]
pub struct Certificates<'a> {
    pub provider: CertProvider,
    pub namespace: &'a str,
}

/// OLM's name for the Service in front of a Deployment, wherever that is a legal one.
pub fn service_name(deployment: &str) -> String {
    let name = readable_label(&generated::service_name(&deployment.replace('.', "-")));
    match name.starts_with(|first: char| first.is_ascii_digit()) {
        true => readable_label(&format!("x-{name}")),
        false => name,
    }
}

pub fn secret_name(deployment: &str) -> String {
    service_name(deployment) + "-cert"
}

impl Certificates<'_> {
    /// Gives the objects that ask for the certificate, unless the Service itself does.
    pub fn request(self, deployment: &str, service: &mut Value) -> Vec<Manifest> {
        let (secret, namespace) = (secret_name(deployment), self.namespace);
        if self.provider == CertProvider::Openshift {
            annotate(service, "service.beta.openshift.io/serving-cert-secret-name", &secret);
            return Vec::new();
        }
        let (service, issuer) = (service_name(deployment), format!("{secret}-selfsigned-issuer"));
        let hosts =
            ["", ".svc", ".svc.cluster.local"].map(|it| format!("{service}.{namespace}{it}"));
        let spec = json!({
            // With the namespace, it could be longer than the 64 bytes that X.509 allows.
            "commonName": service,
            "dnsNames": hosts,
            "duration": DURATION,
            "renewBefore": RENEW_BEFORE,
            "issuerRef": {"name": issuer},
            "secretName": secret,
            "usages": ["server auth"],
        });
        vec![
            Manifest::bare(Kind::ISSUER, namespace, &issuer, json!({"spec": {"selfSigned": {}}})),
            Manifest::bare(Kind::CERTIFICATE, namespace, &secret, json!({"spec": spec})),
        ]
    }

    /// `client` is a webhook configuration, an APIService or a CRD that calls the Deployment.
    pub fn inject_ca(self, deployment: &str, client: &mut Value) {
        match self.provider {
            CertProvider::CertManager => {
                let certificate = format!("{}/{}", self.namespace, secret_name(deployment));
                annotate(client, "cert-manager.io/inject-ca-from", &certificate);
            }
            CertProvider::Openshift => {
                annotate(client, "service.beta.openshift.io/inject-cabundle", "true");
            }
        }
    }
}

fn annotate(object: &mut Value, key: &str, value: &str) {
    merge(object, json!({"metadata": {"annotations": {key: value}}}));
}
