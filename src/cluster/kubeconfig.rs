//! Reads kubeconfigs as kubectl does.
//!
//! kube's reader refuses a whole list of files for a flaw in an entry that is not in use. Here only
//! the chosen context, its cluster and its user must make sense. No error quotes a value, since a
//! kubeconfig holds secrets.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, Context};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::k8s::Json;
use crate::machine::shown;
use crate::text::printable;
use crate::yaml;

/// What one context stands for. Its paths no longer depend on the file that named them.
#[derive(Default)]
pub struct Chosen {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub user_entry: Entry,
    pub namespace: Option<String>,
}

/// Where a context, cluster or user is defined.
#[derive(Clone, Default)]
pub struct Entry {
    pub file: PathBuf,
    pub name: String,
}

/// The files in order. Of two entries with one name, the first counts.
pub struct Kubeconfig(Vec<(PathBuf, Value)>);

impl Kubeconfig {
    /// A file that is missing is passed over, unless all are.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let (mut files, mut missing) = (Vec::new(), Vec::new());
        for path in paths {
            let flawed = |why: String| unusable(format!("{}: {why}", shown(path)));
            match std::fs::read(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => missing.push(path),
                Err(error) => return Err(flawed(error.to_string())),
                Ok(bytes) => {
                    // kubectl reads no document but the first.
                    let document = yaml::to_values(&bytes).map_err(flawed)?.into_iter().next();
                    let document = document.unwrap_or_default();
                    check_outline(&document).map_err(flawed)?;
                    files.push((path.clone(), document));
                }
            }
        }
        if missing.len() == paths.len() {
            let missing = missing.iter().map(|path| shown(path)).collect::<Vec<_>>();
            return Err(unusable(format!("there is no file {}", missing.join(" or "))));
        }
        Ok(Self(files))
    }

    pub fn choose(&self, context: Option<&str>) -> Result<Chosen> {
        let current = self.0.iter().map(|(_, file)| file.text("current-context"));
        let name = context.into_iter().chain(current).find(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            unusable("it has no current-context")
                .help("pass --context NAME, or run: kubectl config use-context NAME")
        })?;
        let (Context { cluster, user, namespace, .. }, _) = self.entry("context", name)?;
        let (mut cluster, cluster_entry) = self.entry::<Cluster>("cluster", &cluster)?;
        // kubectl, too, goes on without credentials if the user is not defined.
        let user = user.filter(|name| self.find("user", name).is_some());
        let (mut user, user_entry): (AuthInfo, _) =
            user.map(|name| self.entry("user", &name)).transpose()?.unwrap_or_default();

        cluster_entry.resolve(&mut cluster.certificate_authority);
        user_entry.resolve(&mut user.client_certificate);
        user_entry.resolve(&mut user.client_key);
        user_entry.resolve(&mut user.token_file);
        if let Some(exec) = &mut user.exec
            && exec.command.as_ref().is_some_and(|command| command.contains('/'))
        {
            user_entry.resolve(&mut exec.command);
        }
        Ok(Chosen { cluster, user, user_entry, namespace })
    }

    fn find(&self, noun: &str, name: &str) -> Option<(&PathBuf, &Value)> {
        self.0.iter().find_map(|(path, file)| {
            let mut entries = file.items(&format!("{noun}s")).iter();
            Some((path, entries.find(|entry| is_named(entry, name))?))
        })
    }

    fn entry<T: DeserializeOwned>(&self, noun: &str, name: &str) -> Result<(T, Entry)> {
        let what = format!("{noun} {}", printable(name));
        let (file, entry) =
            self.find(noun, name).ok_or_else(|| unusable(format!("it has no {what}")))?;
        let mut fields = entry.get(noun).and_then(Value::as_object).cloned().unwrap_or_default();
        drop_unset(&mut fields);
        let read = T::deserialize(Value::Object(fields)).map_err(|error| {
            let why = match error.to_string().strip_prefix("missing field ") {
                Some(field) => format!("has no {}", field.trim_matches('`')),
                None => "has a value of the wrong type, such as a number without quotes".into(),
            };
            unusable(format!("the {what} in {} {why}", file.display()))
        })?;
        Ok((read, Entry { file: file.clone(), name: name.into() }))
    }
}

impl Entry {
    fn resolve(&self, path: &mut Option<String>) {
        if let (Some(path), Some(folder)) = (path, self.file.parent()) {
            *path = folder.join(&path).to_string_lossy().into();
        }
    }
}

/// A name that one file defines twice could mean either cluster.
fn check_outline(file: &Value) -> Result<(), String> {
    let is_kubeconfig = (file.is_object() || file.is_null())
        && matches!(file.text("kind"), "" | "Config")
        && matches!(file.text("apiVersion"), "" | "v1");
    if !is_kubeconfig {
        return Err("it is not a kubeconfig".into());
    }
    for list in ["clusters", "contexts", "users"] {
        let mut names = BTreeSet::new();
        for entry in file.items(list) {
            let name = entry.text("name");
            if !names.insert(name) {
                return Err(format!("two of its {list} have the name {}", printable(name)));
            }
        }
    }
    Ok(())
}

pub fn is_named(entry: &Value, name: &str) -> bool {
    entry.get("name").is_some_and(|own| own == name)
}

/// To Go, a null or an empty string is a field that is not set. An extension is a plugin's own.
fn drop_unset(fields: &mut serde_json::Map<String, Value>) {
    fields.retain(|key, value| !value.is_null() && value != "" || key == "extension");
    for (_, value) in fields.iter_mut().filter(|(key, _)| *key != "extension") {
        let items = match value {
            Value::Array(items) => items,
            one => std::slice::from_mut(one),
        };
        items.iter_mut().filter_map(Value::as_object_mut).for_each(drop_unset);
    }
}

/// The content of a setting that is either `KEY-data`, in base64, or `KEY`, a file.
pub fn data_or_file(key: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    let decoded = |data: &str| {
        let bytes = BASE64_STANDARD.decode(String::from_iter(data.split_whitespace()));
        bytes.map_err(|_| unusable(format!("{key}-data is not base64")))
    };
    // The path is not shown, since it may be the data under the wrong key.
    let read = |file| {
        std::fs::read(file).map_err(|error| {
            unusable(format!("cannot read the {key}: {error}")).help(format!(
                "in a kubeconfig, {key} takes a path, and {key}-data the content in base64"
            ))
        })
    };
    data.map(decoded).or_else(|| file.map(read)).transpose()
}

pub fn certificate_authority(cluster: &Cluster) -> Result<Option<Vec<u8>>> {
    let (data, file) = (&cluster.certificate_authority_data, &cluster.certificate_authority);
    data_or_file("certificate-authority", data.as_deref(), file.as_deref())
}

pub fn unusable(why: impl std::fmt::Display) -> Error {
    ErrorKind::Refused
        .because(format!("cannot use the cluster's configuration: {why}"))
        .help("check --kubeconfig, KUBECONFIG and --context")
}
