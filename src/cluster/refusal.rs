//! Says why a request to the API server failed, and what to do about it.

use std::fmt::{self, Display};
use std::time::Duration;

use http::response::Parts;
use kube::core::Status;

use crate::error::{Error, ErrorKind, causes, root_cause};
use crate::k8s::Kind;
use crate::text::printable;

/// What a request was for. It displays as `get configmap ns/name`.
pub struct Operation<'a> {
    pub verb: &'static str,
    pub kind: Option<&'a Kind>,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Operation<'a> {
    pub fn on_path(path: &'a str) -> Self {
        Self { verb: "get", kind: None, namespace: None, name: Some(path) }
    }

    /// The error for a request that got no answer.
    pub fn unreachable(&self, endpoint: &str, error: &kube::Error) -> Error {
        let (kind, what, help) = if causes(error).any(|cause| cause.is::<rustls::Error>()) {
            let help =
                "check the certificate authority and the client certificate in the kubeconfig";
            (
                ErrorKind::Refused,
                format!("no trusted connection to the API server at {endpoint}"),
                Some(help),
            )
        } else if causes(error).any(|cause| cause.is::<kube::client::AuthError>()) {
            let what = format!("no credentials for the API server at {endpoint}");
            (ErrorKind::Refused, what, Some("log in to the cluster again"))
        } else {
            (ErrorKind::Temporary, format!("the API server at {endpoint} cannot be reached"), None)
        };
        let failure = kind.because(format!("cannot {self}: {what}: {}", root_cause(error)));
        Error { help: help.map(Into::into), ..failure }
    }

    pub fn vanished(&self) -> Error {
        ErrorKind::Temporary.because(format!("cannot {self}: it was deleted meanwhile"))
    }

    /// The error for an answer that is no success, or `None` if it says that the object is absent.
    pub fn refused(&self, head: &Parts, body: &[u8]) -> Option<Error> {
        let status = serde_json::from_slice::<Status>(body).unwrap_or_default();
        let said = if status.message.is_empty() {
            head.status.to_string()
        } else {
            printable(&status.message).into_owned()
        };
        let because =
            |kind: ErrorKind, cause: &str| kind.because(format!("cannot {self}: {cause}"));
        let refused = because(ErrorKind::Refused, &said);
        Some(match head.status.as_u16() {
            404 => self.absence(&status)?.context(format!("cannot {self}")),
            401 => because(ErrorKind::Refused, "the API server does not accept our credentials (401 Unauthorized)")
                .help("log in to the cluster again; in a pod, check that its service account still exists"),
            403 => match self.remedy_for_denial(&said) {
                Some(remedy) => refused.help(remedy),
                None => refused,
            },
            // The object to delete has been replaced by a namesake.
            409 if self.verb == "delete" && said.contains("UID") => return None,
            500 if said.contains("request is too large") || said.contains("larger than max") => because(ErrorKind::TooLarge, &said),
            422 if said.contains("immutable") => refused.help("delete the object, or choose another name"),
            413 => because(ErrorKind::TooLarge, &said),
            408 | 409 | 410 | 429 | 500.. => {
                let seconds = head.headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                because(ErrorKind::Temporary, &said).retry_after(seconds.map(Duration::from_secs))
            }
            _ => refused,
        })
    }

    /// A 404 stands for a missing object, a missing namespace or a missing API.
    fn absence(&self, status: &Status) -> Option<Error> {
        let kind = self.kind?;
        let details = status.details.as_ref().filter(|details| !details.name.is_empty());
        match (details, self.namespace) {
            (Some(details), Some(namespace)) if details.kind == "namespaces" => {
                Some(missing_namespace(namespace))
            }
            (Some(_), _) => None,
            (None, _) => {
                let cause =
                    format!("the cluster does not serve {} in {}", kind.plural, kind.api_version());
                let help = if kind.belongs_to_olm() {
                    "OLM's CRDs are missing: install OLM first"
                } else {
                    "check that --context names the right cluster"
                };
                Some(ErrorKind::Refused.because(cause).help(help))
            }
        }
    }

    /// A 403 stands for RBAC, a quota, a namespace on its way out, or an admission rule.
    fn remedy_for_denial(&self, said: &str) -> Option<String> {
        if said.contains("exceeded quota") || said.contains("failed quota") {
            return Some(
                "raise the namespace's ResourceQuota, or delete what is no longer needed".into(),
            );
        }
        if said.contains("is being terminated") {
            return Some("the namespace is being deleted: choose another with -n".into());
        }
        if said.contains("\"system:anonymous\"") {
            return Some("the request carried no token: log in to the cluster".into());
        }
        let (_, resource) = said.split_once(&format!(" cannot {} resource \"", self.verb))?;
        let (resource, _) = resource.split_once('"')?;
        // RBAC cannot restrict `create` to a name.
        let names = self
            .name
            .filter(|_| self.verb != "create")
            .map(|name| format!(", resourceNames: [\"{name}\"]"));
        let role = self
            .namespace
            .map_or("a ClusterRole".into(), |namespace| format!("a Role in {namespace}"));
        let (group, verb, names) = (&self.kind?.group, self.verb, names.unwrap_or_default());
        let rule =
            format!(r#"apiGroups: ["{group}"], resources: ["{resource}"], verbs: ["{verb}"]"#);
        Some(format!("add this rule to {role} that is bound to that user: {{{rule}{names}}}"))
    }
}

pub fn missing_namespace(namespace: &str) -> Error {
    ErrorKind::Refused
        .because(format!("the namespace {namespace} does not exist"))
        .help(format!("choose another with -n, or run: kubectl create namespace {namespace}"))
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
