//! The names that OLM uses for a Deployment that serves a webhook or an API.

/// The name and the mount path of each certificate volume that OLM adds to every container.
pub const CERTIFICATES: [(&str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs"),
];

/// The name of the Service that OLM puts in front of the Deployment.
pub fn service_name(deployment: &str) -> String {
    format!("{deployment}-service")
}
