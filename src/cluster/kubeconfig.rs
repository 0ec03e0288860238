//! Reads a list of kubeconfigs, and picks out one context with its cluster and its user.
//!
//! The three entries are read into kube's types, but kube's own loaders are not called.
//! `Kubeconfig::read_from` refuses a file for a flaw in an entry that is not used, and quotes the
//! file in its errors. `Config::from_custom_kubeconfig` fails on a `NO_PROXY` that kubectl accepts,
//! such as one that ends in a comma.
//!
//! No error quotes a value, because a kubeconfig holds secrets.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, Context};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::machine::shown;
use crate::text::printable;
use crate::yaml;

/// The settings of one context. Its paths are already joined to the folder of their kubeconfig.
#[derive(Default)]
pub struct ContextSettings {
    pub cluster: Cluster,
    pub user: AuthInfo,
    /// Where renewed OIDC tokens are saved.
    pub user_origin: EntryOrigin,
    pub namespace: Option<String>,
}

/// Where a context, a cluster or a user is defined.
#[derive(Clone, Default)]
pub struct EntryOrigin {
    pub file: PathBuf,
    pub name: String,
}

/// Reads the settings of the context `name`, or of the current context. Of two files that set the
/// current context or define the same name, the first counts.
pub fn read_context(paths: &[PathBuf], name: Option<&str>) -> Result<ContextSettings> {
    let files = read_files(paths)?;
    let current = files.iter().find_map(|file| file.current_context.as_deref());
    let name = name.or(current).ok_or_else(|| {
        unusable("it has no current-context")
            .help("pass --context NAME, or run: kubectl config use-context NAME")
    })?;
    let (context, _) = read_entry::<Context>(&files, EntryKind::Context, name)?;

    let (mut cluster, origin) =
        read_entry::<Cluster>(&files, EntryKind::Cluster, &context.cluster)?;
    origin.resolve(&mut cluster.certificate_authority);
    let mut settings =
        ContextSettings { cluster, namespace: context.namespace, ..ContextSettings::default() };

    // kubectl also goes on without credentials if the user is not defined.
    if let Some(name) = &context.user
        && find_entry(&files, EntryKind::User, name).is_some()
    {
        let (mut user, origin) = read_entry::<AuthInfo>(&files, EntryKind::User, name)?;
        origin.resolve(&mut user.client_certificate);
        origin.resolve(&mut user.client_key);
        origin.resolve(&mut user.token_file);
        // A command without a slash is looked for in `PATH`.
        if let Some(exec) = &mut user.exec
            && exec.command.as_ref().is_some_and(|command| command.contains('/'))
        {
            origin.resolve(&mut exec.command);
        }
        settings.user = user;
        settings.user_origin = origin;
    }
    Ok(settings)
}

impl EntryOrigin {
    /// A relative path in a kubeconfig starts at that file's folder.
    fn resolve(&self, path: &mut Option<String>) {
        if let Some(path) = path
            && let Some(folder) = self.file.parent()
        {
            *path = folder.join(&path).to_string_lossy().into();
        }
    }
}

/// One kubeconfig. The content of an entry stays untyped until the entry is known to be used.
#[derive(Deserialize)]
struct KubeconfigFile {
    #[serde(skip)]
    path: PathBuf,
    #[serde(rename = "apiVersion")]
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(rename = "current-context")]
    current_context: Option<String>,
    #[serde(default)]
    clusters: Vec<NamedEntry>,
    #[serde(default)]
    contexts: Vec<NamedEntry>,
    #[serde(default)]
    users: Vec<NamedEntry>,
}

#[derive(Deserialize)]
struct NamedEntry {
    #[serde(default)]
    name: Value,
    /// Has the key `cluster`, `context` or `user`.
    #[serde(flatten)]
    fields: Map<String, Value>,
}

#[derive(Clone, Copy)]
enum EntryKind {
    Cluster,
    Context,
    User,
}

impl EntryKind {
    fn key(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Context => "context",
            Self::User => "user",
        }
    }
}

impl KubeconfigFile {
    fn parse(path: &Path, bytes: &[u8]) -> Result<Self, String> {
        const WRONG_KIND: &str = "it is not a kubeconfig";

        // kubectl reads only the first document.
        let mut document = match yaml::to_values(bytes)?.into_iter().next() {
            None | Some(Value::Null) => Value::Object(Map::new()),
            Some(document @ Value::Object(_)) => document,
            Some(_) => return Err(WRONG_KIND.into()),
        };
        remove_unset_fields(&mut document);
        let mut file = Self::deserialize(document).map_err(|_| WRONG_KIND)?;
        if !matches!(file.kind.as_deref(), None | Some("Config"))
            || !matches!(file.api_version.as_deref(), None | Some("v1"))
        {
            return Err(WRONG_KIND.into());
        }
        file.check_names_are_unique()?;
        file.path = path.to_owned();
        Ok(file)
    }

    /// A name that one file defines twice could mean either entry.
    fn check_names_are_unique(&self) -> Result<(), String> {
        for kind in [EntryKind::Cluster, EntryKind::Context, EntryKind::User] {
            let mut names = BTreeSet::new();
            for entry in self.entries(kind) {
                let name = entry.name.as_str().unwrap_or("");
                if !names.insert(name) {
                    let name = printable(name);
                    return Err(format!("two of its {}s have the name {name}", kind.key()));
                }
            }
        }
        Ok(())
    }

    fn entries(&self, kind: EntryKind) -> &[NamedEntry] {
        match kind {
            EntryKind::Cluster => &self.clusters,
            EntryKind::Context => &self.contexts,
            EntryKind::User => &self.users,
        }
    }
}

/// Skips a file that is missing, unless all the files are missing.
fn read_files(paths: &[PathBuf]) -> Result<Vec<KubeconfigFile>> {
    let mut files = Vec::new();
    for path in paths {
        let file = match std::fs::read(path) {
            Ok(bytes) => KubeconfigFile::parse(path, &bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => Err(error.to_string()),
        };
        files.push(file.map_err(|why| unusable(format!("{}: {why}", shown(path))))?);
    }
    if files.is_empty() {
        let missing: Vec<_> = paths.iter().map(|path| shown(path)).collect();
        return Err(unusable(format!("there is no file {}", missing.join(" or "))));
    }
    Ok(files)
}

fn find_entry<'a>(
    files: &'a [KubeconfigFile],
    kind: EntryKind,
    name: &str,
) -> Option<(&'a Path, &'a NamedEntry)> {
    for file in files {
        if let Some(entry) = file.entries(kind).iter().find(|entry| entry.name == name) {
            return Some((&file.path, entry));
        }
    }
    None
}

fn read_entry<T: DeserializeOwned>(
    files: &[KubeconfigFile],
    kind: EntryKind,
    name: &str,
) -> Result<(T, EntryOrigin)> {
    let what = format!("{} {}", kind.key(), printable(name));
    let Some((file, entry)) = find_entry(files, kind, name) else {
        return Err(unusable(format!("it has no {what}")));
    };
    let empty = Value::Object(Map::new());
    let content = T::deserialize(entry.fields.get(kind.key()).unwrap_or(&empty));
    let content = content.map_err(|error| {
        // serde's message for any other flaw quotes the value.
        let why = match error.to_string().strip_prefix("missing field ") {
            Some(field) => format!("has no {}", field.trim_matches('`')),
            None => "has a value of the wrong type, such as a number without quotes".into(),
        };
        unusable(format!("the {what} in {} {why}", file.display()))
    })?;
    Ok((content, EntryOrigin { file: file.to_owned(), name: name.into() }))
}

/// To Go, a null or an empty string is a field that is not set.
fn remove_unset_fields(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                remove_unset_fields(item);
            }
        }
        Value::Object(fields) => fields.retain(|key, field| {
            // An extension belongs to a plugin, which must get it as it was written.
            if key == "extension" {
                return true;
            }
            remove_unset_fields(field);
            !field.is_null() && field != ""
        }),
        _ => {}
    }
}

/// The content of a setting that is given either as `KEY-data`, in base64, or as `KEY`, a path.
pub fn data_or_file(key: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data {
        let data: String = data.split_whitespace().collect();
        let content = BASE64_STANDARD.decode(data);
        return Ok(Some(content.map_err(|_| unusable(format!("{key}-data is not base64")))?));
    }
    let Some(file) = file else {
        return Ok(None);
    };
    // The error does not show the path, which may be the secret data under the wrong key.
    let content = std::fs::read(file).map_err(|error| {
        unusable(format!("cannot read the {key}: {error}")).help(format!(
            "in a kubeconfig, {key} takes a path, and {key}-data the content in base64"
        ))
    })?;
    Ok(Some(content))
}

/// The cluster's CA certificates in PEM, if it has any.
pub fn certificate_authority(cluster: &Cluster) -> Result<Option<Vec<u8>>> {
    data_or_file(
        "certificate-authority",
        cluster.certificate_authority_data.as_deref(),
        cluster.certificate_authority.as_deref(),
    )
}

pub fn unusable(why: impl std::fmt::Display) -> Error {
    ErrorKind::Refused
        .because(format!("cannot use the cluster's configuration: {why}"))
        .help("check --kubeconfig, KUBECONFIG and --context")
}
