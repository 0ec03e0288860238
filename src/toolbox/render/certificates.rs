//! Asks cert-manager or OpenShift to issue a serving certificate, and to give its CA to the API
//! server.

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::cert_manager::{
    Certificate, CertificateSpec, Issuer, IssuerRef, IssuerSpec, SelfSigned, type_meta,
};
use super::operator::named_in;
use super::options::CertProvider;
use crate::toolbox::json::merge;
use crate::toolbox::names::readable_label;
use crate::toolbox::olm::generated;

/// OLM's own certificates last two years, and are renewed a day before they expire.
const DURATION: &str = "17520h0m0s";
const RENEW_BEFORE: &str = "24h0m0s";

const CERT_MANAGER_INJECT_CA: &str = "cert-manager.io/inject-ca-from";
const OPENSHIFT_INJECT_CA: &str = "service.beta.openshift.io/inject-cabundle";
const OPENSHIFT_SECRET_NAME: &str = "service.beta.openshift.io/serving-cert-secret-name";

/// The name of the Service in front of a Deployment. It is OLM's name, wherever that is legal.
pub fn service_name(deployment: &str) -> String {
    let name = readable_label(&generated::service_name(&deployment.replace('.', "-")));
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        readable_label(&format!("x-{name}"))
    } else {
        name
    }
}

/// The name of the Secret that holds a Deployment's certificate.
pub fn secret_name(deployment: &str) -> String {
    service_name(deployment) + "-cert"
}

#[derive(Clone, Copy)]
pub struct Certificates<'a> {
    pub provider: CertProvider,
    pub namespace: &'a str,
}

impl Certificates<'_> {
    /// Requests a certificate for the Deployment's `service`. cert-manager needs the objects that
    /// this returns, while OpenShift needs only an annotation on the Service.
    pub fn request(self, deployment: &str, service: &mut Service) -> Vec<Value> {
        let secret = secret_name(deployment);
        match self.provider {
            CertProvider::CertManager => {
                let issuer = self.issuer(&secret);
                let certificate = self.certificate(service, &issuer, secret);
                vec![json!(issuer), json!(certificate)]
            }
            CertProvider::Openshift => {
                service.annotations_mut().insert(OPENSHIFT_SECRET_NAME.into(), secret);
                Vec::new()
            }
        }
    }

    fn issuer(self, secret: &str) -> Issuer {
        Issuer {
            types: type_meta("Issuer"),
            metadata: named_in(self.namespace, format!("{secret}-selfsigned-issuer")),
            spec: IssuerSpec { self_signed: SelfSigned {} },
        }
    }

    fn certificate(self, service: &Service, issuer: &Issuer, secret: String) -> Certificate {
        let host = format!("{}.{}", service.name_any(), self.namespace);
        Certificate {
            types: type_meta("Certificate"),
            metadata: named_in(self.namespace, &secret),
            spec: CertificateSpec {
                // With the namespace, it could be longer than the 64 bytes that X.509 allows.
                common_name: service.name_any(),
                dns_names: vec![
                    host.clone(),
                    format!("{host}.svc"),
                    format!("{host}.svc.cluster.local"),
                ],
                duration: DURATION.into(),
                renew_before: RENEW_BEFORE.into(),
                issuer_ref: IssuerRef { name: issuer.metadata.name.clone().unwrap_or_default() },
                secret_name: secret,
                usages: vec!["server auth".into()],
            },
        }
    }

    /// Has the provider put the CA of the Deployment's certificate into `object`, which is a
    /// webhook configuration, an APIService or a CRD.
    pub fn inject_ca(self, deployment: &str, object: &mut Value) {
        let (key, value) = match self.provider {
            CertProvider::CertManager => {
                (CERT_MANAGER_INJECT_CA, format!("{}/{}", self.namespace, secret_name(deployment)))
            }
            CertProvider::Openshift => (OPENSHIFT_INJECT_CA, "true".to_owned()),
        };
        merge(object, json!({"metadata": {"annotations": {key: value}}}));
    }
}
