//! The credentials that the user has, and the order in which to try them.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use futures_util::future::{BoxFuture, Shared};

use super::entry::{AuthEntry, Provider};
use super::file;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{home_dir, path_variable, shown, user_id};
use crate::oci::reference::Reference;
use crate::text::decoded;

/// In `credential-helpers`, this name stands for the auth files.
const AUTH_FILES: &str = "containers-auth.json";
const LEFT_OUT: &str = "credential-helpers in --registries-conf lacks containers-auth.json";

/// Pull Secrets. They are read only when a registry first asks, since a public image needs none.
pub struct LazySecrets {
    pub names: Vec<String>,
    pub entries: Shared<BoxFuture<'static, Result<Vec<AuthEntry>>>>,
}

pub struct Keyring {
    files: Vec<PathBuf>,
    from_files: Vec<AuthEntry>,
    secrets: LazySecrets,
    /// The `credential-helpers` of registries.conf.
    helpers: Vec<String>,
}

impl Keyring {
    /// Reads `files`. With none, it reads the files that podman would.
    pub fn load(files: &[PathBuf], secrets: LazySecrets, helpers: &[String]) -> Result<Self> {
        let helpers = if helpers.is_empty() { vec![AUTH_FILES.into()] } else { helpers.to_vec() };
        let mut keyring = Self { files: files.to_vec(), from_files: Vec::new(), secrets, helpers };
        if !files.is_empty() {
            for path in files {
                keyring.from_files.extend(read(path)?);
            }
        } else if let Some(path) = path_variable("REGISTRY_AUTH_FILE")? {
            // The file is missing until `podman login` creates it, which is not an error.
            if path.exists() {
                keyring.from_files = read(&path)?;
            }
            keyring.files.push(path);
        } else {
            keyring.files = default_files()?;
            for path in &keyring.files {
                match read(path) {
                    Ok(entries) => keyring.from_files.extend(entries),
                    Err(error) => tracing::warn!("{}", error.message),
                }
            }
        }

        // The entries are kept, so that a denial can say why they were not tried.
        if !keyring.helpers.iter().any(|helper| helper == AUTH_FILES) {
            for entry in &mut keyring.from_files {
                entry.provider = Provider::Unusable(LEFT_OUT);
            }
            keyring.helpers.push(AUTH_FILES.into());
        }
        Ok(keyring)
    }

    /// The entries to try, in the order of `helpers`. Secrets have the first place, which they
    /// share with the files unless a helper comes before those. In one place, the most specific
    /// entry is first, and among equally specific ones Secrets come before files, each in the order
    /// given.
    pub async fn entries_for(&self, image: &Reference) -> Result<Vec<AuthEntry>> {
        let mut same_place = self.secrets.entries.clone().await?;
        let mut entries = Vec::new();
        for helper in &self.helpers {
            if helper == AUTH_FILES {
                same_place.extend_from_slice(&self.from_files);
            } else {
                same_place.push(AuthEntry::of_conf_helper(helper));
            }
            same_place.retain(|entry| entry.is_for(image));
            same_place.sort_by_key(|entry| Reverse(entry.scope.clone()));
            entries.append(&mut same_place);
        }
        Ok(entries)
    }

    /// The error of a Secret that we tried to read and could not.
    pub fn unreadable_secret(&self) -> Option<&Error> {
        self.secrets.entries.peek()?.iter().flatten().find_map(AuthEntry::read_error)
    }

    /// Lists the Secrets and files that were read, if there are any and none has an entry for
    /// `image`.
    pub fn sources_without_match(&self, image: &Reference) -> Option<String> {
        let from_secrets = self.secrets.entries.peek()?.as_deref().unwrap_or_default();
        if from_secrets.iter().chain(&self.from_files).any(|entry| entry.is_for(image)) {
            return None;
        }
        let secrets = self.secrets.names.iter().map(|name| format!("the Secret {name}"));
        let files = self.files.iter().map(|path| shown(path));
        let sources: Vec<_> = secrets.chain(files).collect();
        if sources.is_empty() { None } else { Some(sources.join(" or ")) }
    }
}

fn read(path: &Path) -> Result<Vec<AuthEntry>> {
    let origin = shown(path);
    read_entries(path, &origin)
        .map_err(|error| error.context(format!("cannot use the auth file {origin}")))
}

fn read_entries(path: &Path, origin: &str) -> Result<Vec<AuthEntry>> {
    let bytes = std::fs::read(path).map_err(|error| ErrorKind::Usage.because(error.to_string()))?;
    let json = decoded(&bytes).map_err(|why| ErrorKind::Usage.because(why))?;
    file::parse(json.as_bytes(), origin)
}

/// The usual auth files that exist, in the order in which podman reads them.
fn default_files() -> Result<Vec<PathBuf>> {
    let in_home = |path| home_dir().map(|home| home.join(path));
    let mut files = Vec::new();
    if let Some(folder) = path_variable("XDG_RUNTIME_DIR")? {
        files.push(folder.join("containers/auth.json"));
    } else if let Some(user) = user_id() {
        files.push(format!("/run/containers/{user}/auth.json").into());
    }
    if let Some(folder) = path_variable("XDG_CONFIG_HOME")?.or(in_home(".config")) {
        files.push(folder.join("containers/auth.json"));
    }
    if let Some(folder) = path_variable("DOCKER_CONFIG")?.or(in_home(".docker")) {
        files.push(folder.join("config.json"));
    }
    if let Some(file) = in_home(".dockercfg") {
        files.push(file);
    }
    files.retain(|path| path.exists());
    Ok(files)
}
