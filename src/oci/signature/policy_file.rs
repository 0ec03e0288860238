//! Parses a policy as strictly as its own tools do, since a key that is misspelt would lower the bar.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;

use super::identity::{IdentityRule, SignedName, has_a_version};
use super::requirement::{Keys, PolicyRequirement};
use crate::oci::reference::{Reference, parse_scope};
use crate::text::line_breaks;
use crate::yaml::{self, Detail, Document, Node, ParseBudget, ParseError, Value};

const KEY_FIELDS: [&str; 4] = ["keyPath", "keyPaths", "keyData", "keyDatas"];
const UNSUPPORTED_FIELDS: [(&str, &str); 6] = [
    ("fulcio", "a keyless signature"),
    ("pki", "a signature with a certificate"),
    ("rekorPublicKeyPath", "a transparency log's entry"),
    ("rekorPublicKeyPaths", "a transparency log's entry"),
    ("rekorPublicKeyData", "a transparency log's entry"),
    ("rekorPublicKeyDatas", "a transparency log's entry"),
];

/// All that containers-transports(5) has or had. skopeo ignores any other, with all its scopes.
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

/// By transport and scope. The default is not among them.
pub type Scopes = BTreeMap<(String, String), Vec<PolicyRequirement>>;

/// An offset, and what is wrong there.
type Slip = (usize, String);

/// The default, and the scopes. An error gives the line.
pub fn parse(text: &str) -> Result<(Vec<PolicyRequirement>, Scopes), String> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("it is not JSON: {error}"))?;
    let document = Document { text, offset: 0, lines_before: 0, is_json: true };
    let read = || match yaml::parse(&document, Detail::Whole, &ParseBudget::default()) {
        Err(ParseError::Syntax { at, message } | ParseError::Limit { at, message }) => {
            Err((at, message))
        }
        Ok(parsed) => match parsed.duplicates.first() {
            Some((key, at)) => Err((*at, format!("\"{key}\" is given twice"))),
            None => policy(&parsed.root),
        },
    };
    read().map_err(|(at, why)| {
        format!("line {}: {why:.400}", line_breaks(text.get(..at).unwrap_or_default()) + 1)
    })
}

fn policy(root: &Node<'_>) -> Result<(Vec<PolicyRequirement>, Scopes), Slip> {
    only(root, &["default", "transports"])?;
    if let Some(transports) = root.get("transports") {
        only(transports, &TRANSPORTS)?;
    }
    let mut scopes = Scopes::new();
    for transport in root.get("transports").map_or(Ok(&[][..]), members)? {
        for yaml::Member { key, at, node } in members(&transport.node)? {
            let requirements = requirements(node)?;
            let scope = scope(&transport.key, key)
                .map_err(|why| (*at, format!("the scope \"{key}\" {why}")))?;
            // Two spellings of one host must both be satisfied.
            scopes.entry((transport.key.to_string(), scope)).or_default().extend(requirements);
        }
    }
    Ok((requirements(field(root, "default")?)?, scopes))
}

/// A scope that can match nothing is refused, since its images would fall to a wider one.
fn scope(transport: &str, text: &str) -> Result<String, &'static str> {
    match transport {
        _ if text.is_empty() => Ok(String::new()),
        "docker" => parse_scope(text).ok_or(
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
    text.strip_prefix('/').is_some_and(|it| it.split('/').all(|it| !matches!(it, "" | "." | "..")))
}

fn requirements(list: &Node<'_>) -> Result<Vec<PolicyRequirement>, Slip> {
    items(list)?.iter().map(requirement).collect()
}

fn requirement(node: &Node<'_>) -> Result<PolicyRequirement, Slip> {
    match string(field(node, "type")?)? {
        "insecureAcceptAnything" => only(node, &["type"]).map(|()| PolicyRequirement::Accept),
        "reject" => only(node, &["type"]).map(|()| PolicyRequirement::Reject),
        "sigstoreSigned" => signed(node),
        "signedBy" => Ok(PolicyRequirement::Unsupported("a GPG signature (signedBy)".into())),
        "signedBaseLayer" => Ok(PolicyRequirement::Unsupported("signedBaseLayer".into())),
        other => Err((node.at, format!("there is no requirement of the type \"{other}\""))),
    }
}

fn signed(node: &Node<'_>) -> Result<PolicyRequirement, Slip> {
    let unsupported = UNSUPPORTED_FIELDS.map(|(name, _)| name);
    only(node, &[&["type", "signedIdentity"][..], &KEY_FIELDS, &unsupported].concat())?;
    if let Some((name, what)) = UNSUPPORTED_FIELDS.iter().find(|(it, _)| node.get(it).is_some()) {
        return Ok(PolicyRequirement::Unsupported(format!("{what} ({name})")));
    }
    let given = node.members().iter().filter(|it| KEY_FIELDS.contains(&&*it.key));
    let [yaml::Member { key, node: value, .. }] = Vec::from_iter(given)[..] else {
        return Err((
            node.at,
            format!("sigstoreSigned needs exactly one of {}", KEY_FIELDS.join(", ")),
        ));
    };
    let values = if key.ends_with('s') { items(value)? } else { std::slice::from_ref(value) };
    let keys = match key.starts_with("keyPath") {
        true => Keys::Files(
            values.iter().map(|it| string(it).map(Into::into)).collect::<Result<_, _>>()?,
        ),
        false => Keys::Given(values.iter().map(key_data).collect::<Result<_, _>>()?),
    };
    let identity = node.get("signedIdentity").filter(|it| !it.is_null());
    let matching = identity.map_or(Ok(IdentityRule::default()), matching)?;
    Ok(PolicyRequirement::Signed(keys, matching, identity.map(yaml::to_value)))
}

fn key_data(node: &Node<'_>) -> Result<String, Slip> {
    match BASE64_STANDARD.decode(string(node)?.replace(['\r', '\n'], "")) {
        Ok(pem) => Ok(String::from_utf8_lossy(&pem).into_owned()),
        Err(_) => Err((node.at, "cannot use the key: it is not base64".into())),
    }
}

fn matching(node: &Node<'_>) -> Result<IdentityRule, Slip> {
    let get = |name| string(field(node, name)?);
    let reference =
        |name| Reference::parse(get(name)?).map_err(|why| (node.at, format!("{name}: {why}")));
    let prefix = |name| match get(name)? {
        it if Reference::parse(&format!("{it}/any")).is_ok() => Ok(it.to_owned()),
        _ => Err((node.at, format!("{name} must be a host or a repository, with no tag"))),
    };
    let (fields, matching): (&[_], _) = match get("type")? {
        "matchRepoDigestOrExact" => (&[], IdentityRule::RepoDigestOrExact),
        "matchExact" => (&[], IdentityRule::Exact),
        "matchRepository" => (&[], IdentityRule::Repository),
        "exactReference" if !has_a_version(get("dockerReference")?) => {
            return Err((node.at, "dockerReference needs a tag or a digest".into()));
        }
        "exactReference" => (
            &["dockerReference"],
            IdentityRule::Fixed(SignedName::Reference(reference("dockerReference")?)),
        ),
        "exactRepository" => (
            &["dockerRepository"],
            IdentityRule::Fixed(SignedName::Repository(reference("dockerRepository")?.name())),
        ),
        "remapIdentity" => (
            &["prefix", "signedPrefix"],
            IdentityRule::Remap {
                prefix: prefix("prefix")?,
                signed_prefix: prefix("signedPrefix")?,
            },
        ),
        other => {
            return Err((node.at, format!("there is no signedIdentity of the type \"{other}\"")));
        }
    };
    only(node, &[&["type"], fields].concat()).map(|()| matching)
}

fn only(map: &Node<'_>, known: &[&str]) -> Result<(), Slip> {
    match members(map)?.iter().find(|it| !known.contains(&&*it.key)) {
        Some(it) => Err((
            it.at,
            format!("\"{}\" is unknown; the fields here are: {}", it.key, known.join(", ")),
        )),
        None => Ok(()),
    }
}

fn field<'a, 'b>(map: &'a Node<'b>, name: &str) -> Result<&'a Node<'b>, Slip> {
    members(map)?;
    map.get(name).ok_or_else(|| (map.at, format!("\"{name}\" is missing")))
}

fn members<'a, 'b>(node: &'a Node<'b>) -> Result<&'a [yaml::Member<'b>], Slip> {
    matches!(node.value, Value::Map(_))
        .then(|| node.members())
        .ok_or_else(|| wrong(node, yaml::Expected::Map))
}

fn items<'a, 'b>(node: &'a Node<'b>) -> Result<&'a [Node<'b>], Slip> {
    match node.items() {
        [] => Err((node.at, "this must be a list with something in it".into())),
        items => Ok(items),
    }
}

fn string<'a>(node: &'a Node<'_>) -> Result<&'a str, Slip> {
    node.text().ok_or_else(|| wrong(node, yaml::Expected::String))
}

fn wrong(node: &Node<'_>, wanted: yaml::Expected<'_>) -> Slip {
    (node.at, format!("this is {}", node.instead_of(wanted)))
}
