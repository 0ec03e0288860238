//! A containers-policy.json(5): finds the scope that applies to an image, and what that requires.

use std::collections::BTreeMap;
use std::path::Path;

use super::policy_file;
use super::policy_requirement::PolicyRequirement;
use super::requirement::SignatureRequirement;
use crate::error::{ErrorKind, Result};
use crate::machine::{absolute, read_text, refuse_content, shown};
use crate::oci::reference::{Reference, split_port};
use crate::reason::Reason;
use crate::text::printable;

/// The transport of images in registries.
pub const DOCKER: &str = "docker";

#[derive(Debug)]
pub struct Policy {
    pub default: Vec<PolicyRequirement>,
    /// By transport, and then by scope.
    pub transports: BTreeMap<String, BTreeMap<String, Vec<PolicyRequirement>>>,
}

/// What a policy is asked about.
#[derive(Clone, Copy)]
pub enum PolicySubject<'a> {
    /// An image by the name that the user gave, whichever mirror serves it.
    Image(&'a Reference),
    /// Something on disk. The transport is such as `oci` or `dir`.
    Path { transport: &'a str, path: &'a Path },
    /// Only the policy's default applies to this.
    Other,
}

impl<'a> PolicySubject<'a> {
    pub fn directory(path: &'a Path) -> Self {
        Self::Path { transport: "dir", path }
    }
}

impl Policy {
    pub fn read(path: &Path) -> Result<Self> {
        refuse_content("the policy that was given", path)?;
        read_text(path).and_then(|text| Self::parse(&text)).map_err(|why| {
            ErrorKind::Usage
                .because(printable(&format!("cannot use the policy {}: {why}", shown(path))))
                .help("its format is that of containers-policy.json(5)")
        })
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        policy_file::parse(text)
    }

    /// The signatures that `subject` needs, all of them. Fails if no signature could satisfy the
    /// policy.
    pub fn requirements(&self, subject: PolicySubject<'_>) -> Result<Vec<SignatureRequirement>> {
        let (origin, listed) = match self.find_scope(subject) {
            Some((scope, listed)) => {
                (format!("the policy's scope \"{}\"", printable(scope)), listed)
            }
            None => ("the policy's default".into(), &self.default),
        };
        let mut requirements = Vec::new();
        for requirement in listed {
            if let Some(requirement) = signature_for(requirement, subject, &origin)? {
                requirements.push(requirement);
            }
        }
        Ok(requirements)
    }

    /// The most specific scope that applies to `subject`, with its requirements.
    fn find_scope(&self, subject: PolicySubject<'_>) -> Option<(&String, &Vec<PolicyRequirement>)> {
        let (transport, mut candidates) = match subject {
            PolicySubject::Image(image) => (DOCKER, scopes_of_image(image)),
            PolicySubject::Path { transport, path } => (transport, scopes_of_path(path)),
            PolicySubject::Other => return None,
        };
        // The empty scope is the transport's own default.
        candidates.push(String::new());

        let scopes = self.transports.get(transport)?;
        candidates.iter().find_map(|scope| scopes.get_key_value(scope))
    }
}

/// Returns `None` if the requirement accepts anything.
fn signature_for(
    requirement: &PolicyRequirement,
    subject: PolicySubject<'_>,
    origin: &str,
) -> Result<Option<SignatureRequirement>> {
    let refuse = |what: &str, help: &str| {
        Err(ErrorKind::Unavailable
            .because(format!("{origin} {what}"))
            .reason(Reason::RejectedByPolicy)
            .help(help))
    };
    match requirement {
        PolicyRequirement::Accept => Ok(None),
        PolicyRequirement::Reject => {
            refuse("rejects it", "give it a scope of its own in the policy")
        }
        PolicyRequirement::Unsupported(what) => refuse(
            &format!("requires {what}, which cannot be checked here"),
            "only sigstoreSigned with a public key can be",
        ),
        PolicyRequirement::Signed { keys, identity } => {
            let image = if let PolicySubject::Image(image) = subject { Some(image) } else { None };
            let Some(name) = identity.required_name(image) else {
                return refuse(
                    "requires a signature for its name in a registry, and it has none",
                    "an OCI layout needs the signedIdentity exactReference or exactRepository",
                );
            };
            let keys = keys.load().map_err(|error| error.context(origin))?;
            Ok(Some(SignatureRequirement { origin: origin.into(), keys, identity: Some(name) }))
        }
    }
}

/// The most specific comes first: the full reference, each prefix of its name, and each `*.DOMAIN`.
fn scopes_of_image(image: &Reference) -> Vec<String> {
    let name = format!("{}/{}", image.host, image.repository);
    let separator = if image.digest.is_some() { '@' } else { ':' };
    let mut scopes = vec![format!("{name}{separator}{}", image.version()), name.clone()];

    let mut prefix = name.as_str();
    while let Some((parent, _)) = prefix.rsplit_once('/') {
        scopes.push(parent.into());
        prefix = parent;
    }

    let (mut domain, _port) = split_port(&image.host);
    while let Some((_, parent)) = domain.split_once('.') {
        scopes.push(format!("*.{parent}"));
        domain = parent;
    }
    scopes
}

/// The path itself comes first, and then each folder above it.
fn scopes_of_path(path: &Path) -> Vec<String> {
    absolute(path).ancestors().map(|folder| folder.display().to_string()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with_scopes(transport: &str, scopes: Value) -> Result<Policy, String> {
        let default = json!([{"type": "insecureAcceptAnything"}]);
        Policy::parse(&json!({"default": default, "transports": {transport: scopes}}).to_string())
    }

    #[test]
    fn a_scope_holds_for_docker_hub_under_each_of_its_names() {
        let hosts = ["docker.io", "index.docker.io", "registry-1.docker.io"];
        for (rejected, named) in hosts.into_iter().flat_map(|host| hosts.map(|named| (host, named)))
        {
            let kind = |host| if host == rejected { "reject" } else { "insecureAcceptAnything" };
            let scopes = hosts.map(|host| (format!("{host}/team"), json!([{"type": kind(host)}])));
            let policy = with_scopes(DOCKER, scopes.into_iter().collect()).unwrap();
            let image = Reference::parse(&format!("{named}/team/app")).unwrap();
            assert!(
                policy.requirements(PolicySubject::Image(&image)).is_err(),
                "{rejected}, {named}"
            );
        }
    }

    #[test]
    fn a_path_that_could_never_match_is_no_scope() {
        let parses = |path: &str| with_scopes("oci", json!({path: [{"type": "reject"}]})).is_ok();
        assert_eq!(["", "/a", "/a/.b"].map(parses), [true; 3]);
        assert_eq!(["a", "/", "/a/", "/a//b", "/a/./b", "/a/../b"].map(parses), [false; 6]);
    }
}
