//! cert-manager's Issuer and Certificate, with only the fields that we set.

use kube::CustomResource;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "cert-manager.io", version = "v1", kind = "Issuer", namespaced)]
#[kube(schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct IssuerSpec {
    pub self_signed: SelfSigned,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SelfSigned {}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "cert-manager.io", version = "v1", kind = "Certificate", namespaced)]
#[kube(schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct CertificateSpec {
    pub common_name: String,
    pub dns_names: Vec<String>,
    pub duration: String,
    pub renew_before: String,
    pub issuer_ref: IssuerRef,
    pub secret_name: String,
    pub usages: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct IssuerRef {
    pub name: String,
}
