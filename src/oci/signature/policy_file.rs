//! Parses a policy as strictly as skopeo does, since a misspelt key could let an unsigned image
//! pass.
//!
//! It walks the YAML reader's nodes instead of using serde, so that each error has its line.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;

use super::identity::{IdentityRule, has_tag_or_digest};
use super::policy::{DOCKER, Policy};
use super::policy_requirement::{Keys, PolicyRequirement};
use crate::oci::reference::{Reference, parse_scope};
use crate::text::line_breaks;
use crate::yaml::{self, Detail, Document, Node, ParseBudget, ParseError, Value};

const KEY_FIELDS: [&str; 4] = ["keyPath", "keyPaths", "keyData", "keyDatas"];
/// The fields of `sigstoreSigned` that we cannot check, and what each one asks for.
const UNSUPPORTED_FIELDS: [(&str, &str); 6] = [
    ("fulcio", "a keyless signature"),
    ("pki", "a signature with a certificate"),
    ("rekorPublicKeyPath", "a transparency log's entry"),
    ("rekorPublicKeyPaths", "a transparency log's entry"),
    ("rekorPublicKeyData", "a transparency log's entry"),
    ("rekorPublicKeyDatas", "a transparency log's entry"),
];

/// Every transport that containers-transports(5) has or had. skopeo would ignore any other, with
/// all its scopes.
const TRANSPORTS: [&str; 11] = [
    "atomic",
    "containers-storage",
    "dir",
    "docker",
    "docker-archive",
    "docker-daemon",
    "oci",
    "oci-archive",
    "ostree",
    "sif",
    "tarball",
];

struct PolicyError {
    /// The offset in the text.
    at: usize,
    message: String,
}

fn error_at<T>(at: usize, message: impl Into<String>) -> Result<T, PolicyError> {
    Err(PolicyError { at, message: message.into() })
}

pub fn parse(text: &str) -> Result<Policy, String> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("it is not JSON: {error}"))?;
    parse_json(text).map_err(|PolicyError { at, message }| {
        let line = line_breaks(text.get(..at).unwrap_or_default()) + 1;
        format!("line {line}: {message:.400}")
    })
}

fn parse_json(text: &str) -> Result<Policy, PolicyError> {
    let document = Document { text, offset: 0, lines_before: 0, is_json: true };
    let parsed = match yaml::parse(&document, Detail::Whole, &ParseBudget::default()) {
        Ok(parsed) => parsed,
        Err(ParseError::Syntax { at, message } | ParseError::Limit { at, message }) => {
            return error_at(at, message);
        }
    };
    if let Some((key, at)) = parsed.duplicates.first() {
        return error_at(*at, format!("\"{key}\" is given twice"));
    }

    let root = &parsed.root;
    allow_only(root, &["default", "transports"])?;
    let mut transports = BTreeMap::new();
    if let Some(node) = root.get("transports") {
        allow_only(node, &TRANSPORTS)?;
        for transport in node.members() {
            transports.insert(transport.key.to_string(), scopes(&transport.key, &transport.node)?);
        }
    }
    Ok(Policy { default: requirements(field(root, "default")?)?, transports })
}

fn scopes(
    transport: &str,
    map: &Node<'_>,
) -> Result<BTreeMap<String, Vec<PolicyRequirement>>, PolicyError> {
    let mut scopes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for yaml::Member { key, at, node } in members(map)? {
        let requirements = requirements(node)?;
        let scope = match normalise_scope(transport, key) {
            Ok(scope) => scope,
            Err(why) => return error_at(*at, format!("the scope \"{key}\" {why}")),
        };
        // If two scopes are spellings of one host, both must be satisfied.
        scopes.entry(scope).or_default().extend(requirements);
    }
    Ok(scopes)
}

/// Refuses a scope that can match nothing, since a wider scope would then apply to its images.
fn normalise_scope(transport: &str, text: &str) -> Result<String, &'static str> {
    if text.is_empty() {
        return Ok(String::new());
    }
    match transport {
        DOCKER => parse_scope(text).ok_or(
            "matches no image: write HOST, *.DOMAIN, HOST/PATH or an image's full name, \
             with no scheme, space, last slash or other *",
        ),
        "oci" | "oci-archive" | "dir" if !is_clean_path(text) => {
            Err("must be an absolute path with no . or .., and no doubled or last slash")
        }
        "docker-archive" => Err("must be empty: docker-archive has no others"),
        _ if text != text.trim() || text.ends_with(['/', '*']) => {
            Err("matches nothing: it must not end in a space, / or *")
        }
        _ => Ok(text.into()),
    }
}

fn is_clean_path(text: &str) -> bool {
    let Some(path) = text.strip_prefix('/') else { return false };
    path.split('/').all(|component| !matches!(component, "" | "." | ".."))
}

fn requirements(list: &Node<'_>) -> Result<Vec<PolicyRequirement>, PolicyError> {
    non_empty_list(list)?.iter().map(requirement).collect()
}

fn requirement(node: &Node<'_>) -> Result<PolicyRequirement, PolicyError> {
    match string_field(node, "type")? {
        "insecureAcceptAnything" => allow_only(node, &["type"]).map(|()| PolicyRequirement::Accept),
        "reject" => allow_only(node, &["type"]).map(|()| PolicyRequirement::Reject),
        "sigstoreSigned" => sigstore_signed(node),
        "signedBy" => Ok(PolicyRequirement::Unsupported("a GPG signature (signedBy)".into())),
        "signedBaseLayer" => Ok(PolicyRequirement::Unsupported("signedBaseLayer".into())),
        other => error_at(node.at, format!("there is no requirement of the type \"{other}\"")),
    }
}

fn sigstore_signed(node: &Node<'_>) -> Result<PolicyRequirement, PolicyError> {
    let mut known = vec!["type", "signedIdentity"];
    known.extend(KEY_FIELDS);
    known.extend(UNSUPPORTED_FIELDS.map(|(name, _)| name));
    allow_only(node, &known)?;
    for (name, what) in UNSUPPORTED_FIELDS {
        if node.get(name).is_some() {
            return Ok(PolicyRequirement::Unsupported(format!("{what} ({name})")));
        }
    }

    let keys = keys(node)?;
    let identity = match node.get("signedIdentity") {
        Some(identity) if !identity.is_null() => identity_rule(identity)?,
        _ => IdentityRule::default(),
    };
    Ok(PolicyRequirement::Signed { keys, identity })
}

fn keys(node: &Node<'_>) -> Result<Keys, PolicyError> {
    let given: Vec<_> =
        node.members().iter().filter(|member| KEY_FIELDS.contains(&&*member.key)).collect();
    let [yaml::Member { key: field, node: value, .. }] = given.as_slice() else {
        let fields = KEY_FIELDS.join(", ");
        return error_at(node.at, format!("sigstoreSigned needs exactly one of {fields}"));
    };

    let is_list = matches!(&**field, "keyPaths" | "keyDatas");
    let values = if is_list { non_empty_list(value)? } else { std::slice::from_ref(value) };
    if field.starts_with("keyPath") {
        let paths = values.iter().map(|value| string(value).map(Into::into));
        Ok(Keys::Files(paths.collect::<Result<_, _>>()?))
    } else {
        Ok(Keys::Inline(values.iter().map(key_data).collect::<Result<_, _>>()?))
    }
}

fn key_data(node: &Node<'_>) -> Result<String, PolicyError> {
    match BASE64_STANDARD.decode(string(node)?.replace(['\r', '\n'], "")) {
        Ok(pem) => Ok(String::from_utf8_lossy(&pem).into_owned()),
        Err(_) => error_at(node.at, "cannot use the key: it is not base64"),
    }
}

fn identity_rule(node: &Node<'_>) -> Result<IdentityRule, PolicyError> {
    let mut known = vec!["type"];
    let rule = match string_field(node, "type")? {
        "matchRepoDigestOrExact" => IdentityRule::MatchRepoDigestOrExact,
        "matchExact" => IdentityRule::MatchExact,
        "matchRepository" => IdentityRule::MatchRepository,
        "exactReference" => {
            known.push("dockerReference");
            if !has_tag_or_digest(string_field(node, "dockerReference")?) {
                return error_at(node.at, "dockerReference needs a tag or a digest");
            }
            let docker_reference = reference_field(node, "dockerReference")?;
            IdentityRule::ExactReference { docker_reference }
        }
        "exactRepository" => {
            known.push("dockerRepository");
            let docker_repository = reference_field(node, "dockerRepository")?;
            IdentityRule::ExactRepository { docker_repository }
        }
        "remapIdentity" => {
            known.extend(["prefix", "signedPrefix"]);
            IdentityRule::RemapIdentity {
                prefix: prefix_field(node, "prefix")?,
                signed_prefix: prefix_field(node, "signedPrefix")?,
            }
        }
        other => {
            let message = format!("there is no signedIdentity of the type \"{other}\"");
            return error_at(node.at, message);
        }
    };
    allow_only(node, &known)?;
    Ok(rule)
}

fn reference_field(map: &Node<'_>, name: &str) -> Result<String, PolicyError> {
    let text = string_field(map, name)?;
    match Reference::parse(text) {
        Ok(_) => Ok(text.into()),
        Err(why) => error_at(map.at, format!("{name}: {why}")),
    }
}

fn prefix_field(map: &Node<'_>, name: &str) -> Result<String, PolicyError> {
    let text = string_field(map, name)?;
    match Reference::parse(&format!("{text}/any")) {
        Ok(_) => Ok(text.into()),
        Err(_) => error_at(map.at, format!("{name} must be a host or a repository, with no tag")),
    }
}

/// Fails unless `map` is a map with no keys but the `known` ones.
fn allow_only(map: &Node<'_>, known: &[&str]) -> Result<(), PolicyError> {
    for yaml::Member { key, at, .. } in members(map)? {
        if !known.contains(&&**key) {
            let known = known.join(", ");
            return error_at(*at, format!("\"{key}\" is unknown; the fields here are: {known}"));
        }
    }
    Ok(())
}

fn field<'a, 'b>(map: &'a Node<'b>, name: &str) -> Result<&'a Node<'b>, PolicyError> {
    members(map)?;
    match map.get(name) {
        Some(node) => Ok(node),
        None => error_at(map.at, format!("\"{name}\" is missing")),
    }
}

fn string_field<'a>(map: &'a Node<'_>, name: &str) -> Result<&'a str, PolicyError> {
    string(field(map, name)?)
}

fn members<'a, 'b>(node: &'a Node<'b>) -> Result<&'a [yaml::Member<'b>], PolicyError> {
    match node.value {
        Value::Map(_) => Ok(node.members()),
        _ => Err(wrong_type(node, yaml::Expected::Map)),
    }
}

fn non_empty_list<'a, 'b>(node: &'a Node<'b>) -> Result<&'a [Node<'b>], PolicyError> {
    match node.items() {
        [] => error_at(node.at, "this must be a list with something in it"),
        items => Ok(items),
    }
}

fn string<'a>(node: &'a Node<'_>) -> Result<&'a str, PolicyError> {
    node.text().ok_or_else(|| wrong_type(node, yaml::Expected::String))
}

fn wrong_type(node: &Node<'_>, expected: yaml::Expected<'_>) -> PolicyError {
    PolicyError { at: node.at, message: format!("this is {}", node.instead_of(expected)) }
}
