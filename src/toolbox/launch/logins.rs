//! The pull Secrets of each Job. A copy holds only the logins for that Job's images and mirrors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Secret;

use super::docker_config::DockerConfig;
use super::locations::{allowed_locations, signature_locations};
use super::options::{JobOptions, PullMethod};
use super::plan::Plan;
use crate::cluster::pull_secret::DOCKER_CONFIG_KEY;
use crate::cluster::{Cluster, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::machine::{self, read_text};
use crate::names::NamespacedName;
use crate::oci::mirrors::Mirrors;
use crate::oci::reference::Reference;
use crate::oci::registry::PullSettings;
use crate::source::Source;
use crate::toolbox::cluster::DOCKER_CONFIG_TYPE;

#[derive(Default)]
pub struct Logins {
    /// The names of each image's Secrets in the plan's namespace, by [`Source::identity`].
    secrets_by_image: BTreeMap<String, Vec<String>>,
    /// The Secrets that we create, by name.
    copies: BTreeMap<String, SecretCopy>,
    /// The Secrets that the user named and that are in the plan's namespace already.
    pub existing: Vec<String>,
}

enum SecretCopy {
    /// The matching logins of an `--auth-file`.
    OfFile(DockerConfig),
    /// The logins of a Secret in another namespace that match these locations.
    OfSecret { original: NamespacedName, locations: Vec<Reference> },
}

struct AuthFile {
    path: PathBuf,
    config: DockerConfig,
}

impl Logins {
    /// Reads local files, and asks no server.
    pub fn gather(
        plan: &Plan,
        images: &[Source],
        job: &JobOptions,
        pull: &PullSettings,
        mirrors: &Mirrors,
    ) -> Result<Self> {
        let mut files = Vec::new();
        for path in &pull.options.auth_files {
            files.push(AuthFile { path: machine::absolute(path), config: read_auth_file(path)? });
        }

        let mut logins = Self::default();
        for image in images {
            let locations = locations_to_log_in_to(image, job, pull, mirrors)?;
            logins.add_image(plan, image, &locations, &files, &pull.secrets);
        }
        Ok(logins)
    }

    fn add_image(
        &mut self,
        plan: &Plan,
        image: &Source,
        locations: &[Reference],
        files: &[AuthFile],
        secrets: &[NamespacedName],
    ) {
        // The repositories go into a copy's name, so that a launch of other images for the same
        // plan does not overwrite this Job's logins.
        let repositories = locations.iter().map(Reference::name).collect::<Vec<_>>().join("\n");
        let mut names = Vec::new();

        for AuthFile { path, config } in files {
            let matching = config.matching(locations);
            if matching.is_empty() {
                tracing::info!("{image}: {} has no login for it", path.display());
                continue;
            }
            let name = plan.child_name("logins", &format!("{}\n{repositories}", path.display()));
            self.copies.insert(name.clone(), SecretCopy::OfFile(matching));
            push_once(&mut names, name);
        }

        for secret in secrets {
            if secret.namespace.is_none() || secret.namespace == plan.namespace {
                push_once(&mut self.existing, secret.name.clone());
                push_once(&mut names, secret.name.clone());
                continue;
            }
            let name = plan.child_name(&secret.name, &format!("{secret}\n{repositories}"));
            let copy =
                SecretCopy::OfSecret { original: secret.clone(), locations: locations.to_vec() };
            self.copies.insert(name.clone(), copy);
            push_once(&mut names, name);
        }
        self.secrets_by_image.insert(image.identity(), names);
    }

    pub fn secrets_for(&self, image: &Source) -> &[String] {
        self.secrets_by_image.get(&image.identity()).map_or(&[], Vec::as_slice)
    }

    pub fn names_of_copies(&self) -> impl Iterator<Item = &str> {
        self.copies.keys().map(String::as_str)
    }

    /// The Secrets to create. This reads the originals in other namespaces, and writes nothing.
    pub async fn copies(&self, plan: &Plan, cluster: &Cluster) -> Result<Vec<Secret>> {
        let mut secrets = Vec::new();
        for (name, copy) in &self.copies {
            let config = match copy {
                SecretCopy::OfFile(config) => config.clone(),
                SecretCopy::OfSecret { original, locations } => {
                    let original = PullSecret::read(cluster, original).await?;
                    original.auth_file(DockerConfig::parse)?.matching(locations)
                }
            };
            let json = serde_json::to_vec(&config)?;
            secrets.push(plan.secret(name, DOCKER_CONFIG_TYPE, DOCKER_CONFIG_KEY, json));
        }
        Ok(secrets)
    }
}

fn locations_to_log_in_to(
    image: &Source,
    job: &JobOptions,
    pull: &PullSettings,
    mirrors: &Mirrors,
) -> Result<Vec<Reference>> {
    let mut locations = Vec::new();
    if job.method == PullMethod::Registry {
        locations = allowed_locations(mirrors, image)?;
        if let Some(repository) = &pull.signature_repository {
            locations.extend(signature_locations(mirrors, repository)?);
        }
    } else if let Some(reference) = image.reference() {
        // The kubelet matches logins against the image's own name, whatever mirrors it has.
        locations.push(reference.clone());
    }
    // The kubelet pulls our own image with the same Secrets.
    if let Ok(unpacker) = Reference::parse(&job.unpacker_image) {
        locations.push(unpacker);
    }
    Ok(locations)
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
