//! cert-manager's Issuer and Certificate, with only the fields that we set.

use kube::core::{ObjectMeta, TypeMeta};
use serde::Serialize;

pub fn type_meta(kind: &str) -> TypeMeta {
    TypeMeta { api_version: "cert-manager.io/v1".into(), kind: kind.into() }
}

#[derive(Serialize)]
pub struct Issuer {
    #[serde(flatten)]
    pub types: TypeMeta,
    pub metadata: ObjectMeta,
    pub spec: IssuerSpec,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IssuerSpec {
    pub self_signed: SelfSigned,
}

#[derive(Serialize)]
pub struct SelfSigned {}

#[derive(Serialize)]
pub struct Certificate {
    #[serde(flatten)]
    pub types: TypeMeta,
    pub metadata: ObjectMeta,
    pub spec: CertificateSpec,
}

#[derive(Serialize)]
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

#[derive(Serialize)]
pub struct IssuerRef {
    pub name: String,
}
