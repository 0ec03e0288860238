//! containers-policy.json(5): the scope that holds for an image, and what that demands.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::demand::SignatureRequirement;
use super::policy_file::{self, Scopes};
use super::requirement::PolicyRequirement;
use crate::error::{ErrorKind, Result};
use crate::machine::{absolute, read_text, refuse_content, shown};
use crate::oci::reference::{Reference, split_port};
use crate::text::printable;

const DOCKER: &str = "docker";

#[derive(Debug)]
pub struct Policy {
    default: Vec<PolicyRequirement>,
    scopes: Scopes,
}

/// What a policy is asked about.
#[derive(Clone, Copy)]
pub enum PolicySubject<'a> {
    /// As it was named, whichever mirror serves it.
    Image(&'a Reference),
    /// With its transport, such as `oci` or `dir`.
    Path(&'a str, &'a Path),
    /// Only the default holds for it.
    Other,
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
        policy_file::parse(text).map(|(default, scopes)| Self { default, scopes })
    }

    /// Each must be met. It fails if no signature could do.
    pub fn requirements(&self, subject: PolicySubject<'_>) -> Result<Vec<SignatureRequirement>> {
        let found = subject.scopes().into_iter().find_map(|key| self.scopes.get_key_value(&key));
        let (origin, requirements) = match found {
            Some(((_, scope), it)) => (format!("the policy's scope \"{}\"", printable(scope)), it),
            None => ("the policy's default".into(), &self.default),
        };
        let image = if let PolicySubject::Image(image) = subject { Some(image) } else { None };
        let refuse = |what: &str, help: &str| {
            ErrorKind::Unavailable.because(format!("{origin} {what}")).help(help)
        };
        let mut demands = Vec::new();
        for requirement in requirements {
            match requirement {
                PolicyRequirement::Accept => {}
                PolicyRequirement::Reject => {
                    return Err(refuse("rejects it", "give it a scope of its own in the policy"));
                }
                PolicyRequirement::Unsupported(what) => {
                    let what = format!("requires {what}, which cannot be checked here");
                    return Err(refuse(&what, "only sigstoreSigned with a public key can be"));
                }
                PolicyRequirement::Signed(keys, matching, _) => {
                    let identity = Some(matching.identity_for(image).ok_or_else(|| {
                        let help = "an OCI layout needs the signedIdentity exactReference or exactRepository";
                        refuse("requires a signature for its name in a registry, and it has none", help)
                    })?);
                    let keys = keys.load().map_err(|error| error.context(&origin))?;
                    demands.push(SignatureRequirement { origin: origin.clone(), keys, identity });
                }
            }
        }
        Ok(demands)
    }

    /// What it says of images in registries, with each key inside it.
    pub fn to_portable_json(&self) -> Value {
        let list = |all: &[PolicyRequirement]| {
            Value::from_iter(all.iter().map(PolicyRequirement::to_portable_json))
        };
        let scopes = self.scopes.iter().filter(|((transport, _), _)| transport == DOCKER);
        let scopes = Map::from_iter(scopes.map(|((_, scope), all)| (scope.clone(), list(all))));
        json!({"default": list(&self.default), "transports": {DOCKER: scopes}})
    }
}

impl PolicySubject<'_> {
    /// Each with its transport, and the most specific first.
    fn scopes(self) -> Vec<(String, String)> {
        let (transport, scopes) = match self {
            Self::Image(image) => {
                let name = format!("{}/{}", image.host, image.repository);
                let separator = if image.digest.is_some() { '@' } else { ':' };
                let mut scopes = vec![format!("{name}{separator}{}", image.version())];
                let paths = std::iter::successors(Some(&*name), |it| Some(it.rsplit_once('/')?.0));
                scopes.extend(paths.map(String::from));
                let (host, _) = split_port(&image.host);
                let domains = std::iter::successors(Some(host), |it| Some(it.split_once('.')?.1));
                scopes.extend(domains.skip(1).map(|domain| format!("*.{domain}")));
                (DOCKER, scopes)
            }
            Self::Path(transport, path) => {
                (transport, absolute(path).ancestors().map(|it| it.display().to_string()).collect())
            }
            Self::Other => return Vec::new(),
        };
        scopes.into_iter().chain([String::new()]).map(|scope| (transport.into(), scope)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_scopes(transport: &str, scopes: Value) -> Result<Policy, String> {
        let default = json!([{"type": "insecureAcceptAnything"}]);
        Policy::parse(&json!({"default": default, "transports": {transport: scopes}}).to_string())
    }

    #[test]
    fn a_scope_holds_for_docker_hub_under_each_of_its_names() {
        let hosts = ["docker.io", "index.docker.io", "registry-1.docker.io"];
        for (rejected, named) in hosts.into_iter().flat_map(|it| hosts.map(|named| (it, named))) {
            let kind = |host| if host == rejected { "reject" } else { "insecureAcceptAnything" };
            let scopes = hosts.map(|it| (format!("{it}/team"), json!([{"type": kind(it)}])));
            let policy = with_scopes(DOCKER, Value::from_iter(scopes)).unwrap();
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
