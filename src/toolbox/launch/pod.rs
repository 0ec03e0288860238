//! Builds the pod of a Job, in one of three shapes according to who pulls the bundle. No I/O.

use std::path::Path;

use k8s_openapi::api::core::v1::{
    Capabilities, ConfigMapVolumeSource, Container, EmptyDirVolumeSource, ImageVolumeSource,
    LocalObjectReference, PodSecurityContext, PodSpec, ResourceRequirements, SeccompProfile,
    SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;

use super::options::PullMethod;
use super::pull_config::{SETTINGS_MOUNT, exempt_api_server_from_proxy};
use super::template::{BACKOFF_LIMIT, Template};
use super::token;
use crate::cli::copy_bundle;
use crate::error::{ErrorKind, Result};
use crate::pack::{self, PackOptions};
use crate::source::Source;
use crate::store::Owner;

pub const UNPACK_CONTAINER: &str = "unpack";
/// The only container that runs the bundle's image.
pub const COPY_CONTAINER: &str = "copy-bundle";
const COPY_SELF_CONTAINER: &str = "copy-self";
/// Any other container of a pod was injected by an admission webhook.
pub const OUR_CONTAINERS: [&str; 3] = [COPY_SELF_CONTAINER, COPY_CONTAINER, UNPACK_CONTAINER];
/// The user of our own image. A bundle image names none, which would mean root.
const NONROOT_USER: i64 = 65532;
/// A quarter above the 256 MiB that the limits on a bundle are chosen to keep us within.
const MEMORY_LIMIT: &str = "320Mi";

const SETTINGS_VOLUME: &str = "settings";
pub const BUNDLE_VOLUME: &str = "bundle";
const TOOL_VOLUME: &str = "tool";
const BUNDLE_MOUNT: &str = "/bundle";
/// These two are mounted in the bundle's image, so their names must hide none of its folders.
const TOOL_MOUNT: &str = "/.bundle-unpacker";
const COPY_MOUNT: &str = "/.bundle-unpacker-copy";
/// Twice the largest bundle, since each of its files takes whole blocks.
const COPY_SIZE_LIMIT: &str = "128Mi";

impl Template {
    pub fn pod_spec(&self, image: &Source, method: PullMethod) -> PodSpec {
        let mut pod = self.pod_without_config(image, method);
        let config = &self.options.config;
        config.apply_to(&mut pod);
        for container in &mut pod.containers {
            exempt_api_server_from_proxy(container);
        }
        // A LimitRange or a quota judges the init containers too.
        if config.resources.is_some() {
            for container in pod.init_containers.iter_mut().flatten() {
                container.resources.clone_from(&config.resources);
            }
        }

        let node_selector = pod.node_selector.get_or_insert_default();
        node_selector.extend(self.options.node_selector.clone());
        node_selector.entry("kubernetes.io/os".into()).or_insert("linux".into());
        pod
    }

    /// A volume or a mount of `--config` would replace ours of the same name, or hide its files.
    /// The pod might then store other files, or trust other keys, than its flags say.
    pub fn check_volumes(&self, image: &Source) -> Result<()> {
        let config = &self.options.config;
        let pod = self.pod_without_config(image, self.options.method);
        for ours in pod.volumes.iter().flatten() {
            if config.volumes.iter().flatten().any(|volume| volume.name == ours.name)
                || config.volume_mounts.iter().flatten().any(|mount| mount.name == ours.name)
            {
                return Err(ErrorKind::Usage
                    .because(format!("--config names the pod's own volume {}", ours.name))
                    .help("give your volume another name"));
            }
        }
        for mount in config.volume_mounts.iter().flatten() {
            let path = Path::new("/").join(&mount.mount_path);
            for ours in [BUNDLE_MOUNT, SETTINGS_MOUNT] {
                if path.starts_with(ours) {
                    return Err(ErrorKind::Usage
                        .because(format!("--config mounts a volume in the pod's own folder {ours}"))
                        .help("choose another mountPath"));
                }
            }
        }
        Ok(())
    }

    fn pod_without_config(&self, image: &Source, method: PullMethod) -> PodSpec {
        match method {
            PullMethod::Registry => self.pod_that_pulls(image),
            PullMethod::ImageVolume => self.pod_with_image_volume(image),
            PullMethod::InitContainer => self.pod_with_init_containers(image),
        }
    }

    fn pod_that_pulls(&self, image: &Source) -> PodSpec {
        let mut args = self.unpack_args(image, &format!("docker://{image}"));
        for flag in &self.pull_config.flags {
            args.push(escape_expansion(flag));
        }
        for secret in self.logins.secrets_for(image) {
            args.push(format!("--pull-secret={secret}"));
        }

        let mut pod = self.base_pod(image);
        let mut unpack = self.container(UNPACK_CONTAINER, args);
        unpack.env = non_empty(self.pull_config.env.clone());
        if let Some(configmap) = &self.pull_config.configmap {
            unpack.volume_mounts = Some(vec![read_only_mount(SETTINGS_VOLUME, SETTINGS_MOUNT)]);
            pod.volumes = Some(vec![Volume {
                name: SETTINGS_VOLUME.into(),
                config_map: Some(ConfigMapVolumeSource {
                    name: configmap.name_any(),
                    ..ConfigMapVolumeSource::default()
                }),
                ..Volume::default()
            }]);
        }
        pod.containers = vec![unpack];
        pod
    }

    fn pod_with_image_volume(&self, image: &Source) -> PodSpec {
        let unpack = Container {
            volume_mounts: Some(vec![read_only_mount(BUNDLE_VOLUME, BUNDLE_MOUNT)]),
            ..self.container(UNPACK_CONTAINER, self.unpack_args_for_mounted_files(image))
        };
        let volume = Volume {
            name: BUNDLE_VOLUME.into(),
            image: Some(ImageVolumeSource {
                reference: Some(self.reference_for_node(image)),
                pull_policy: Some(self.pull_policy(image).into()),
            }),
            ..Volume::default()
        };
        PodSpec { containers: vec![unpack], volumes: Some(vec![volume]), ..self.base_pod(image) }
    }

    /// The bundle's image decides the variables and files of its container, and so perhaps what
    /// runs there. That container therefore gets no token, and has ended before `unpack` starts.
    fn pod_with_init_containers(&self, image: &Source) -> PodSpec {
        let tool = format!("{TOOL_MOUNT}/bundle-unpacker");
        let copy_self = Container {
            volume_mounts: Some(vec![mount(TOOL_VOLUME, TOOL_MOUNT)]),
            ..self.container(COPY_SELF_CONTAINER, vec!["copy-self".into(), tool.clone()])
        };
        let copy_args = vec![copy_bundle::command::NAME.into(), "/".into(), COPY_MOUNT.into()];
        let copy_bundle = Container {
            image: Some(self.reference_for_node(image)),
            image_pull_policy: Some(self.pull_policy(image).into()),
            command: Some(vec![tool]),
            volume_mounts: Some(vec![
                read_only_mount(TOOL_VOLUME, TOOL_MOUNT),
                mount(BUNDLE_VOLUME, COPY_MOUNT),
            ]),
            ..self.container(COPY_CONTAINER, copy_args)
        };
        let unpack = Container {
            volume_mounts: Some(vec![read_only_mount(BUNDLE_VOLUME, BUNDLE_MOUNT), token::mount()]),
            ..self.container(UNPACK_CONTAINER, self.unpack_args_for_mounted_files(image))
        };

        let mut security_context = restricted_pod_context();
        if !self.cluster_assigns_users {
            security_context.run_as_user = Some(NONROOT_USER);
        }
        PodSpec {
            automount_service_account_token: Some(false),
            security_context: Some(security_context),
            init_containers: Some(vec![copy_self, copy_bundle]),
            containers: vec![unpack],
            volumes: Some(vec![
                empty_dir(TOOL_VOLUME, None),
                empty_dir(BUNDLE_VOLUME, Some(COPY_SIZE_LIMIT)),
                token::volume(),
            ]),
            ..self.base_pod(image)
        }
    }

    /// What the three shapes have in common. It has no containers yet.
    fn base_pod(&self, image: &Source) -> PodSpec {
        let secrets = self.logins.secrets_for(image).iter();
        let secrets = secrets.map(|name| LocalObjectReference { name: name.clone() }).collect();
        PodSpec {
            restart_policy: Some("Never".into()),
            service_account_name: Some(self.name(image)),
            automount_service_account_token: Some(true),
            enable_service_links: Some(false),
            image_pull_secrets: non_empty(secrets),
            tolerations: non_empty(self.options.tolerations.clone()),
            priority_class_name: self.options.priority_class.clone(),
            security_context: Some(restricted_pod_context()),
            ..PodSpec::default()
        }
    }

    /// A container of the unpacker's image, which passes the `restricted` Pod Security level.
    fn container(&self, name: &str, args: Vec<String>) -> Container {
        let cpu_and_memory = |cpu: &str, memory: &str| {
            [("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))]
        };
        Container {
            name: name.into(),
            image: Some(self.options.unpacker_image.clone()),
            args: Some(args),
            resources: Some(ResourceRequirements {
                requests: Some(cpu_and_memory("10m", "50Mi").into()),
                limits: Some(cpu_and_memory("1", MEMORY_LIMIT).into()),
                ..ResourceRequirements::default()
            }),
            security_context: Some(SecurityContext {
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
                ..SecurityContext::default()
            }),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            ..Container::default()
        }
    }

    fn unpack_args_for_mounted_files(&self, image: &Source) -> Vec<String> {
        let mut args = self.unpack_args(image, &format!("dir:{BUNDLE_MOUNT}"));
        args.push(format!("--source-image={}", self.reference_for_node(image)));
        if let Some(verified) = self.signatures.verified(image) {
            for key in &verified.keys {
                args.push(format!("--source-verified-key={key}"));
            }
        }
        args
    }

    fn unpack_args(&self, image: &Source, source: &str) -> Vec<String> {
        let Owner { name, uid } = &self.plan.owner;
        // The Job's deadline deletes the pod and its message. So all attempts must end before it,
        // and one more share of the time is left for the pauses between them.
        let shares = u32::from(BACKOFF_LIMIT) + 2;
        let seconds_per_attempt = (self.options.timeout / shares).as_secs().max(1);
        let mut args = vec![
            "unpack".into(),
            source.into(),
            format!("--install-plan={name}"),
            format!("--install-plan-uid={}", escape_expansion(uid)),
            format!("--configmap={}", self.name(image)),
            format!("--timeout={seconds_per_attempt}s"),
        ];
        if let Some(listing) = &image.listing {
            args.push(format!("--source-package={}", escape_expansion(&listing.request())));
            args.push(format!("--source-catalog={}", escape_expansion(&listing.catalog)));
        }

        let PackOptions { encoding, max_size, split } = self.options.pack;
        if let Some(encoding) = encoding {
            args.push(format!("--encoding={encoding}"));
        }
        if max_size < pack::options::MAX_CONFIGMAP_BYTES {
            args.push(format!("--max-size={max_size}"));
        }
        if split {
            args.push("--split".into());
        }
        for (key, value) in &self.plan.extra_metadata.labels {
            args.push(format!("--label={key}={value}"));
        }
        for (key, value) in &self.plan.extra_metadata.annotations {
            args.push(format!("--annotation={key}={}", escape_expansion(value)));
        }
        args
    }

    /// The bundle's reference, pinned to the digest whose signature we have verified.
    fn reference_for_node(&self, image: &Source) -> String {
        match self.signatures.verified(image) {
            Some(verified) if image.digest().is_none() => format!("{image}@{}", verified.digest),
            _ => image.to_string(),
        }
    }

    /// A tag may have moved since the node last pulled it.
    fn pull_policy(&self, image: &Source) -> &'static str {
        if self.signatures.has_fixed_digest(image) { "IfNotPresent" } else { "Always" }
    }
}

fn restricted_pod_context() -> PodSecurityContext {
    PodSecurityContext {
        run_as_non_root: Some(true),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        ..PodSecurityContext::default()
    }
}

fn empty_dir(name: &str, size_limit: Option<&str>) -> Volume {
    Volume {
        name: name.into(),
        empty_dir: Some(EmptyDirVolumeSource {
            size_limit: size_limit.map(|limit| Quantity(limit.into())),
            ..EmptyDirVolumeSource::default()
        }),
        ..Volume::default()
    }
}

fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..VolumeMount::default() }
}

pub fn read_only_mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { read_only: Some(true), ..mount(volume, path) }
}

/// An empty list is left out of the JSON, as the API server leaves it out.
fn non_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    if items.is_empty() { None } else { Some(items) }
}

/// Keeps Kubernetes from expanding `$(NAME)` in a container's argument or variable.
pub fn escape_expansion(text: &str) -> String {
    text.replace('$', "$$")
}
