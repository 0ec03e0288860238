//! The logins that the user has, and the order in which to try them.

pub mod file;
mod helper;
mod scope;

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use self::scope::Scope;
use super::reference::Reference;
use crate::cluster::{Connection, Kind};
use crate::error::{ErrorKind, Result};
use crate::names::NamespacedName;

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub enum Credential {
    Password(String, String),
    /// An OAuth 2 refresh token, which the token service exchanges.
    IdentityToken(String),
    /// A bearer token for the registry itself.
    RegistryToken(String),
}

impl Credential {
    pub fn secret(&self) -> &str {
        let (Self::Password(_, secret) | Self::IdentityToken(secret) | Self::RegistryToken(secret)) =
            self;
        secret
    }
}

#[derive(Clone, PartialEq, Eq)]
enum Proof {
    Written(Credential),
    Helper(String),
    /// Kept so that a denial can say why it was not tried.
    Unusable(&'static str),
}

#[derive(Clone)]
pub struct Login {
    scope: Scope,
    /// Where it was found, which is all that messages say of it.
    pub origin: String,
    proof: Proof,
}

impl Login {
    pub fn is_for(&self, image: &Reference) -> bool {
        self.scope.covers(image)
    }

    /// Runs a helper only now, when a registry has asked and the logins before it have failed.
    pub async fn credential(&self, host: &str, patience: Duration) -> Result<Credential, String> {
        match &self.proof {
            Proof::Written(credential) => Ok(credential.clone()),
            Proof::Helper(name) => timeout(patience, helper::ask(name, host))
                .await
                .unwrap_or_else(|_| Err(format!("it gave no answer in {patience:.0?}"))),
            Proof::Unusable(why) => Err((*why).to_owned()),
        }
    }

    fn unusable(origin: String, why: &'static str) -> Self {
        Self { scope: Scope::Everywhere, origin, proof: Proof::Unusable(why) }
    }
}

pub struct Keyring {
    files: Vec<PathBuf>,
    from_files: Vec<Login>,
    secrets: Vec<NamespacedName>,
    cluster: Connection,
    /// Read when a registry first asks for a login: a public image needs no Secret.
    from_secrets: OnceCell<Vec<Login>>,
}

impl Keyring {
    pub fn load(
        files: &[PathBuf],
        secrets: Vec<NamespacedName>,
        cluster: Connection,
    ) -> Result<Self> {
        let mut from_files = Vec::new();
        for path in files {
            from_files.extend(read(path)?);
        }
        let mut files = files.to_vec();
        if files.is_empty() {
            files.extend(usual_files().into_iter().filter(|path| path.exists()));
            for path in &files {
                from_files.extend(read(path).unwrap_or_else(|error| {
                    tracing::warn!("{}", error.message);
                    Vec::new()
                }));
            }
        }
        Ok(Self { files, from_files, secrets, cluster, from_secrets: OnceCell::new() })
    }

    /// The most specific first. Among equals, Secrets come before files, each in the order given.
    pub async fn logins_for(&self, image: &Reference) -> Result<Vec<Login>> {
        let from_secrets = self.from_secrets.get_or_try_init(|| self.read_secrets()).await?;
        let all = from_secrets.iter().chain(&self.from_files);
        let mut logins: Vec<_> = all.filter(|login| login.is_for(image)).cloned().collect();
        logins.sort_by_key(|login| Reverse(login.scope.clone()));
        Ok(logins)
    }

    /// The Secrets and files that were read, if there are any and none has a login for `image`.
    pub fn searched_in_vain(&self, image: &Reference) -> Option<String> {
        let mut logins = self.from_secrets.get()?.iter().chain(&self.from_files);
        let secrets = self.secrets.iter().map(|secret| format!("the Secret {}", secret.name));
        let files = self.files.iter().map(|path| path.display().to_string());
        let places: Vec<_> = secrets.chain(files).collect();
        let has_match = logins.any(|login| login.is_for(image));
        (!has_match && !places.is_empty()).then(|| places.join(" or "))
    }

    async fn read_secrets(&self) -> Result<Vec<Login>> {
        let reads: Vec<_> = self.secrets.iter().map(|name| self.read_secret(name)).collect();
        Ok(try_join_all(reads).await?.concat())
    }

    /// As for the kubelet, a Secret that is missing does not keep the others from being tried.
    async fn read_secret(
        &self,
        NamespacedName { namespace, name }: &NamespacedName,
    ) -> Result<Vec<Login>> {
        let cluster = self.cluster.open().await?;
        let namespace = namespace.as_ref().unwrap_or(&cluster.namespace);
        let origin = format!("the Secret {namespace}/{name}");
        match cluster.objects_in::<Value>(Kind::SECRET, Some(namespace)).get(name).await? {
            Some(secret) => file::parse(&file::secret_logins(&secret)?, &origin),
            None => {
                tracing::warn!("{origin} does not exist");
                Ok(vec![Login::unusable(origin, "it does not exist")])
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<Login>> {
    let origin = path.display().to_string();
    std::fs::read(path)
        .map_err(|error| ErrorKind::Usage.because(error.to_string()))
        .and_then(|json| file::parse(&json, &origin))
        .map_err(|error| error.context(format!("cannot use the auth file {origin}")))
}

/// In the order in which podman reads them.
fn usual_files() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let in_home = |path| variable("HOME").map(|home| home.join(path));
    let without_session = || {
        let user = std::fs::metadata("/proc/self").ok()?.uid();
        Some(format!("/run/containers/{user}/auth.json").into())
    };
    let podman = |folder: PathBuf| folder.join("containers/auth.json");
    let files = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(podman).or_else(without_session),
        variable("XDG_CONFIG_HOME").or(in_home(".config")).map(podman),
        variable("DOCKER_CONFIG").or(in_home(".docker")).map(|it| it.join("config.json")),
        in_home(".dockercfg"),
    ];
    files.into_iter().flatten().collect()
}
