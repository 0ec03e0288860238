//! Says why a request to the API server got no answer, and what to do about it.

use super::client::Endpoint;
use super::operation::Operation;
use crate::error::{Error, ErrorKind, causes};
use crate::net::Failure;
use crate::reason::Reason;

const PROXY_HELP: &str =
    "check the proxy, in proxy-url, HTTPS_PROXY or ALL_PROXY, or list the host in NO_PROXY";

pub fn stalled(operation: &Operation<'_>, endpoint: &Endpoint) -> Error {
    ErrorKind::Temporary
        .because(format!("cannot {operation}: {endpoint} does not answer"))
        .reason(Reason::ClusterUnavailable)
}

pub fn explain(operation: &Operation<'_>, endpoint: &Endpoint, error: &kube::Error) -> Error {
    // Our transport explains its own failures, such as a credential plugin's.
    if let Some(explained) = causes(error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return explained.clone().context(format!("cannot {operation}"));
    }
    let server = format!("the API server at {endpoint}");
    let failure = Failure::of(error);
    let fail = |kind: ErrorKind, summary: String| {
        kind.because(format!("cannot {operation}: {summary}: {failure}"))
    };
    // The client that a user of the library brings logs in by itself.
    if causes(error).any(|cause| cause.is::<kube::client::AuthError>()) {
        return fail(ErrorKind::Refused, format!("no credentials for {server}"))
            .reason(Reason::ClusterUnauthorized)
            .help("log in to the cluster again");
    }

    let mut error;
    // A cluster's name may be new, or may resolve only once a VPN is up.
    if failure.is_temporary() || matches!(failure, Failure::NoSuchHost(_)) {
        error = fail(ErrorKind::Temporary, format!("{server} cannot be reached"))
            .reason(Reason::ClusterUnavailable);
        if endpoint.proxy.is_some() {
            error = error.help(PROXY_HELP);
        }
    } else if is_at_the_proxy(&failure) {
        error = fail(ErrorKind::Refused, format!("{server} cannot be reached"))
            .reason(Reason::ClusterUnavailable)
            .help(PROXY_HELP);
    } else {
        error = fail(ErrorKind::Refused, format!("no trusted connection to {server}"))
            .reason(Reason::UntrustedCertificate)
            .help(tls_help(&failure));
    }
    match failure.help() {
        Some(help) => error.help(help),
        None => error,
    }
}

fn is_at_the_proxy(failure: &Failure) -> bool {
    matches!(failure, Failure::ProxyAnswered(_) | Failure::ProxyRefused(_) | Failure::ProxyTls(_))
}

fn tls_help(failure: &Failure) -> &'static str {
    match failure {
        Failure::NotTls => "check the server's address in the kubeconfig",
        Failure::ClientCertificate => "check client-certificate in the kubeconfig",
        Failure::CaAsServer => "make that very certificate the kubeconfig's certificate-authority",
        _ => "check certificate-authority and tls-server-name in the kubeconfig",
    }
}
