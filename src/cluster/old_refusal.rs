//! Says why a request to the API server failed, and what to do about it.

use std::fmt::{self, Display};
use std::time::Duration;

use http::response::Parts;
use kube::core::Status;

use crate::error::ErrorKind::{self, Refused, Temporary, TooLarge};
use crate::error::{Error, causes};
use crate::k8s::Kind;
use crate::net::Failure;
use crate::text::printable;

use super::refusal::{QUOTA_REMEDY, missing_namespace};

/// What a request was for. It displays as `get configmap/NAME in NAMESPACE`.
pub struct Operation<'a> {
    pub verb: &'static str,
    pub kind: Option<&'a Kind>,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Operation<'a> {
    /// Of a path that is no object.
    pub fn get(path: &'a str) -> Self {
        Self { verb: "get", kind: None, namespace: None, name: Some(path) }
    }

    /// The error for a request that got no answer.
    pub fn unreachable(&self, endpoint: &str, error: &kube::Error) -> Error {
        if let Some(ours) = causes(error).find_map(|cause| cause.downcast_ref::<Error>()) {
            return ours.clone().context(format!("cannot {self}"));
        }
        let (server, failure) = (format!("the API server at {endpoint}"), Failure::of(error));
        let because =
            |kind: ErrorKind, why| kind.because(format!("cannot {self}: {why}: {failure}"));
        // A library user's own client logs in by itself.
        if causes(error).any(|cause| cause.is::<kube::client::AuthError>()) {
            return because(Refused, format!("no credentials for {server}"))
                .help("log in to the cluster again");
        }
        let unreachable = |kind| because(kind, format!("{server} cannot be reached"));
        let untrusted = because(Refused, format!("no trusted connection to {server}"));
        let at_proxy =
            "check the proxy, in proxy-url, HTTPS_PROXY or ALL_PROXY, or list the host in NO_PROXY";
        let (error, help) = match &failure {
            // A cluster's name may be new, or known only once a VPN is up.
            it if it.is_temporary() || matches!(it, Failure::NoSuchHost(_)) => {
                (unreachable(Temporary), endpoint.contains(" proxy ").then_some(at_proxy))
            }
            Failure::ProxyAnswered(_) | Failure::ProxyRefused(_) | Failure::ProxyTls(_) => {
                (unreachable(Refused), Some(at_proxy))
            }
            Failure::NotTls => (untrusted, Some("check the server's address in the kubeconfig")),
            Failure::ClientCertificate => {
                (untrusted, Some("check client-certificate in the kubeconfig"))
            }
            Failure::CaAsServer => (
                untrusted,
                Some("make that very certificate the kubeconfig's certificate-authority"),
            ),
            _ => (
                untrusted,
                Some("check certificate-authority and tls-server-name in the kubeconfig"),
            ),
        };
        Error { help: failure.help().or(help).map(Into::into), ..error }
    }

    pub fn stalled(&self, endpoint: &str) -> Error {
        Temporary.because(format!("cannot {self}: {endpoint} does not answer"))
    }

    pub fn vanished(&self) -> Error {
        Temporary.because(format!("cannot {self}: it was deleted meanwhile"))
    }

    /// The error for an answer that is no success, or `None` if it says that the object is absent.
    pub fn refused(&self, head: &Parts, body: &[u8]) -> Option<Error> {
        let status = serde_json::from_slice::<Status>(body).unwrap_or_default();
        let bare = head.status.to_string();
        let said = printable(if status.message.is_empty() { &bare } else { &status.message });
        let because = |kind: ErrorKind, why: &str| kind.because(format!("cannot {self}: {why}"));
        let refused = because(Refused, &said);
        let is_too_large =
            said.contains("request is too large") || said.contains("larger than max");
        Some(match head.status.as_u16() {
            404 => self.absence(&status)?.context(format!("cannot {self}")),
            401 => because(Refused, "the API server does not accept our credentials (401 Unauthorized)")
                .help("log in to the cluster again; in a pod, check that its service account still exists"),
            403 => Error { help: self.remedy_for_denial(&said), ..refused },
            // What stands under that name is no longer the object that was to be deleted.
            409 if self.verb == "delete" => return None,
            422 if said.contains("immutable") => refused.help("delete the object, or choose another name"),
            413 => because(TooLarge, &said),
            500 if is_too_large => because(TooLarge, &said),
            408 | 409 | 410 | 429 | 500.. => {
                let asked = head.headers.get(http::header::RETRY_AFTER);
                let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok());
                because(Temporary, &said).retry_after(seconds.map(Duration::from_secs))
            }
            _ => refused,
        })
    }

    /// A 404 stands for a missing object, a missing namespace or a missing API.
    fn absence(&self, status: &Status) -> Option<Error> {
        let kind = self.kind?;
        if let Some(details) = status.details.as_ref().filter(|it| !it.name.is_empty()) {
            return self.namespace.filter(|_| details.kind == "namespaces").map(missing_namespace);
        }
        let cause = format!("the cluster does not serve {} in {}", kind.plural, kind.api_version());
        Some(Refused.because(cause).help(match kind.group == Kind::CSV.group {
            true => "OLM's CRDs are missing: install OLM first",
            false => "check that --context names the right cluster",
        }))
    }

    /// A 403 stands for RBAC, a quota, a namespace on its way out, or an admission rule.
    fn remedy_for_denial(&self, said: &str) -> Option<String> {
        let remedies = [
            ("exceeded quota", QUOTA_REMEDY),
            ("failed quota", QUOTA_REMEDY),
            ("is being terminated", "the namespace is being deleted: choose another with -n"),
            ("\"system:anonymous\"", "the request carried no token: log in to the cluster"),
        ];
        if let Some((_, remedy)) = remedies.into_iter().find(|(words, _)| said.contains(words)) {
            return Some(remedy.into());
        }
        let (_, resource) = said.split_once(&format!(" cannot {} resource \"", self.verb))?;
        let (resource, _) = resource.split_once('"')?;
        // RBAC cannot restrict `create` to a name.
        let name = self.name.filter(|_| self.verb != "create");
        let names = name.map(|name| format!(", resourceNames: [\"{name}\"]")).unwrap_or_default();
        let role = self.namespace.map_or("a ClusterRole".into(), |it| format!("a Role in {it}"));
        let (group, verb) = (&self.kind?.group, self.verb);
        let rule =
            format!(r#"apiGroups: ["{group}"], resources: ["{resource}"], verbs: ["{verb}"]"#);
        Some(format!("add this rule to {role} that is bound to that user: {{{rule}{names}}}"))
    }
}

impl Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verb)?;
        match (self.kind, self.name) {
            (Some(kind), Some(name)) => write!(f, " {}", kind.with_name(name))?,
            (Some(kind), None) => write!(f, " {}", kind.plural)?,
            (None, path) => write!(f, " {}", path.unwrap_or_default())?,
        }
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}
