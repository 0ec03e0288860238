//! The pull Secrets of each Job. A copy holds only the logins for that Job's images and mirrors.

use std::collections::BTreeMap;
use std::path::Path;

use super::options::{JobOptions, PullMethod};
use super::places::Places;
use super::plan::Plan;
use crate::cluster::{Cluster, DOCKER_CONFIG, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::k8s::Manifest;
use crate::machine::{self, read_text};
use crate::names::NamespacedName;
use crate::oci::credentials::DockerConfig;
use crate::oci::reference::Reference;
use crate::oci::registry::PullOptions;
use crate::source::Source;

#[derive(Default)]
pub struct Logins {
    /// By the identity of each image, the names of its Secrets in the plan's namespace.
    names: BTreeMap<String, Vec<String>>,
    /// The Secrets that we make, by name.
    copies: BTreeMap<String, SecretCopy>,
    /// The Secrets of the plan's namespace that the user named.
    pub existing: Vec<String>,
}

enum SecretCopy {
    OfFile(DockerConfig),
    /// With the places that the Job may pull from.
    OfSecret(NamespacedName, Vec<Reference>),
}

impl Logins {
    /// Reads local files, and asks no server.
    pub fn gather(
        plan: &Plan,
        images: &[Source],
        job: &JobOptions,
        pull: &PullOptions,
        places: &Places,
    ) -> Result<Self> {
        let mut logins = Self::default();
        let mut files = Vec::new();
        for path in &pull.auth_files {
            let config = read_auth_file(path)?;
            files.push((path.canonicalize().unwrap_or_else(|_| path.clone()), config));
        }
        let mut secrets: Vec<NamespacedName> = Vec::new();
        for typed in pull.pull_secrets.iter().filter(|typed| !typed.is_empty()) {
            secrets.push(typed.parse()?);
        }
        for image in images {
            // The kubelet matches logins against the image's own name, whatever mirrors it has.
            let mut places = match job.method {
                PullMethod::Registry => places.of(image)?,
                _ => image.reference().into_iter().cloned().collect(),
            };
            // The kubelet pulls our own image with the same Secrets.
            places.extend(Reference::parse(&job.unpacker_image).ok());
            // Launches of other images for the same plan must not overwrite this Job's logins.
            let repositories = places.iter().map(Reference::name).collect::<Vec<_>>().join("\n");
            let mut names = Vec::new();
            for (path, config) in &files {
                let matching = config.matching(&places);
                if matching.is_empty() {
                    tracing::info!("{image}: {} has no login for it", path.display());
                    continue;
                }
                let name = plan.name_for("logins", &format!("{}\n{repositories}", path.display()));
                logins.copies.insert(name.clone(), SecretCopy::OfFile(matching));
                push_once(&mut names, name);
            }
            for secret in &secrets {
                if secret.namespace.is_none() || secret.namespace == plan.namespace {
                    push_once(&mut logins.existing, secret.name.clone());
                    push_once(&mut names, secret.name.clone());
                    continue;
                }
                let name = plan.name_for(&secret.name, &format!("{secret}\n{repositories}"));
                let copy = SecretCopy::OfSecret(secret.clone(), places.clone());
                logins.copies.insert(name.clone(), copy);
                push_once(&mut names, name);
            }
            logins.names.insert(image.identity(), names);
        }
        Ok(logins)
    }

    pub fn secrets_for(&self, image: &Source) -> &[String] {
        self.names.get(&image.identity()).map_or(&[], Vec::as_slice)
    }

    pub fn names_of_copies(&self) -> impl Iterator<Item = &String> {
        self.copies.keys()
    }

    /// Reads the Secrets of other namespaces, and writes nothing.
    pub async fn copies(&self, plan: &Plan, cluster: &Cluster) -> Result<Vec<Manifest>> {
        let mut manifests = Vec::new();
        for (name, copy) in &self.copies {
            let config = match copy {
                SecretCopy::OfFile(config) => config.clone(),
                SecretCopy::OfSecret(original, places) => {
                    let original = PullSecret::read(cluster, original).await?;
                    original.auth_file(DockerConfig::parse)?.matching(places)
                }
            };
            let (secret_type, key) = (DOCKER_CONFIG.secret_type, DOCKER_CONFIG.key);
            manifests.push(plan.secret(name, secret_type, key, serde_json::to_vec(&config)?)?);
        }
        Ok(manifests)
    }
}

fn push_once(names: &mut Vec<String>, name: String) {
    if !names.contains(&name) {
        names.push(name);
    }
}

fn read_auth_file(path: &Path) -> Result<DockerConfig> {
    let name = machine::shown(path);
    let text = read_text(path).map_err(|why| {
        ErrorKind::Usage.because(format!("cannot read the auth file {name}: {why}"))
    })?;
    if text.contains("\"credsStore\"") || text.contains("\"credHelpers\"") {
        tracing::warn!("the credential helpers in {name} cannot run in a pod");
    }
    DockerConfig::parse(text.as_bytes())
        .map_err(|error| error.context(format!("cannot use --auth-file {name}")))
}
