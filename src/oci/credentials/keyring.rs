//! The credentials that the user has, and the order in which to try them.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use futures_util::future::{BoxFuture, Shared};

use super::entry::AuthEntry;
use super::file;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{home_dir, path_variable, shown, user_id};
use crate::oci::reference::Reference;
use crate::text::decoded;

/// Pull Secrets, which are read when a registry first asks: a public image needs none.
pub struct LazySecrets {
    pub names: Vec<String>,
    pub entries: Shared<BoxFuture<'static, Result<Vec<AuthEntry>>>>,
}

pub struct Keyring {
    files: Vec<PathBuf>,
    from_files: Vec<AuthEntry>,
    secrets: LazySecrets,
}

impl Keyring {
    pub fn load(files: &[PathBuf], secrets: LazySecrets) -> Result<Self> {
        let mut files = files.to_vec();
        let mut from_files = Vec::new();
        if files.is_empty()
            && let Some(only) = path_variable("REGISTRY_AUTH_FILE")?
        {
            // `podman login` makes the file, so until then it is missing and holds no login.
            if only.exists() {
                from_files = read(&only)?;
            }
            files.push(only);
        } else if files.is_empty() {
            files = usual_files()?;
            for path in &files {
                match read(path) {
                    Ok(entries) => from_files.extend(entries),
                    Err(error) => tracing::warn!("{}", error.message),
                }
            }
        } else {
            for path in &files {
                from_files.extend(read(path)?);
            }
        }
        Ok(Self { files, from_files, secrets })
    }

    /// The most specific first. Among equals, Secrets come before files, each in the order given.
    pub async fn entries_for(&self, image: &Reference) -> Result<Vec<AuthEntry>> {
        let from_secrets = self.secrets.entries.clone().await?;
        let all = from_secrets.iter().chain(&self.from_files);
        let mut entries: Vec<_> = all.filter(|entry| entry.is_for(image)).cloned().collect();
        entries.sort_by_key(|entry| Reverse(entry.scope.clone()));
        Ok(entries)
    }

    /// Why a Secret that a registry's challenge called for could not be read.
    pub fn unreadable_secret(&self) -> Option<&Error> {
        self.secrets.entries.peek()?.iter().flatten().find_map(AuthEntry::fault)
    }

    /// The Secrets and files that were read, if there are any and none has an entry for `image`.
    pub fn searched_in_vain(&self, image: &Reference) -> Option<String> {
        let mut entries = self.secrets.entries.peek()?.iter().flatten().chain(&self.from_files);
        let secrets = self.secrets.names.iter().map(|name| format!("the Secret {name}"));
        let files = self.files.iter().map(|path| shown(path));
        let places: Vec<_> = secrets.chain(files).collect();
        let has_match = entries.any(|entry| entry.is_for(image));
        (!has_match && !places.is_empty()).then(|| places.join(" or "))
    }
}

fn read(path: &Path) -> Result<Vec<AuthEntry>> {
    let origin = shown(path);
    std::fs::read(path)
        .map_err(|error| ErrorKind::Usage.because(error.to_string()))
        .and_then(|bytes| {
            let json = decoded(&bytes).map_err(|why| ErrorKind::Usage.because(why))?;
            file::parse(json.as_bytes(), &origin)
        })
        .map_err(|error| error.context(format!("cannot use the auth file {origin}")))
}

/// Those that exist, in the order in which podman reads them.
fn usual_files() -> Result<Vec<PathBuf>> {
    let in_home = |path| home_dir().map(|home| home.join(path));
    let without_session = || Some(format!("/run/containers/{}/auth.json", user_id()?).into());
    let podman = |folder: PathBuf| folder.join("containers/auth.json");
    let docker = |folder: PathBuf| folder.join("config.json");
    let files = [
        path_variable("XDG_RUNTIME_DIR")?.map(podman).or_else(without_session),
        path_variable("XDG_CONFIG_HOME")?.or(in_home(".config")).map(podman),
        path_variable("DOCKER_CONFIG")?.or(in_home(".docker")).map(docker),
        in_home(".dockercfg"),
    ];
    Ok(files.into_iter().flatten().filter(|path| path.exists()).collect())
}
