//! Finds the cluster's address and credentials, and builds a client for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use kube::Config;
use kube::client::ConfigExt;
use tokio::sync::OnceCell;
use tower::ServiceBuilder;
use url::Url;

use super::auth::{Authenticator, client_certificate, has_credentials};
use super::client::{Cluster, Endpoint};
use super::kubeconfig::{ContextSettings, certificate_authority, read_context, unusable};
use super::transport::Transport;
use super::validation::validate;
use crate::error::{ErrorKind, Result, root_cause};
use crate::machine::{home_dir, path_variable, refuse_content};
use crate::net::{Proxies, Proxy, TlsSettings};
use crate::retry::Deadline;
use crate::text::printable;

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    pub namespace: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Connects to the cluster on first use, so that work which needs no cluster needs no kubeconfig.
#[derive(Clone)]
pub struct Connection {
    options: ClusterOptions,
    deadline: Deadline,
    /// A failure is kept too, so that the user is not asked to log in twice.
    cluster: Arc<OnceCell<Result<Cluster>>>,
}

impl Connection {
    pub fn new(options: ClusterOptions, deadline: Deadline) -> Self {
        Self { options, deadline, cluster: Arc::default() }
    }

    /// Wraps a cluster that is already connected.
    pub fn to(cluster: Cluster) -> Self {
        Self {
            options: ClusterOptions::default(),
            deadline: cluster.deadline,
            cluster: Arc::new(OnceCell::from(Ok(cluster))),
        }
    }

    pub async fn open(&self) -> Result<&Cluster> {
        let connect = || connect(&self.options, self.deadline).boxed();
        self.cluster.get_or_init(connect).await.as_ref().map_err(Clone::clone)
    }
}

async fn connect(options: &ClusterOptions, deadline: Deadline) -> Result<Cluster> {
    let settings = find_settings(options)?;
    let server = server_url(&settings)?;
    validate(&settings)?;
    let proxy = match settings.cluster.proxy_url.clone() {
        Some(text) => Some(Proxy { origin: "the kubeconfig's proxy-url", text }.url()?),
        None => Proxies::from_env().for_url(&server)?,
    };
    let endpoint = Endpoint { address: server.authority().into(), proxy: proxy.clone() };
    let mut config = Config::new(server.as_str().parse().map_err(unusable)?);
    config.auth_info = settings.user.clone();
    let impersonation = config.extra_headers_layer().map_err(unusable)?;

    let tls = tls_settings(&settings)?;
    let authenticator = if server.scheme() == "https" {
        Authenticator::new(&settings, deadline)?
    } else {
        if has_credentials(&settings.user) {
            let help = "give the cluster's server an https:// address in the kubeconfig";
            tracing::warn!(help, "no credentials are sent to {endpoint}, which has no TLS");
        }
        Authenticator::anonymous(deadline)
    };
    let transport = Transport::log_in(server, proxy, tls, authenticator).await?;
    // kube's retry layer is left out, so that our own policy governs every request.
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(impersonation)
        .service_fn(move |request| transport.clone().send(request));
    let namespace = options.namespace.clone().or(settings.namespace).unwrap_or("default".into());
    Ok(Cluster::new(kube::Client::new(service, &namespace), endpoint, namespace, deadline))
}

/// A broken kubeconfig is an error, and never a reason to try the pod's service account.
fn find_settings(options: &ClusterOptions) -> Result<ContextSettings> {
    let context = options.context.as_deref().filter(|name| !name.is_empty());
    let paths = kubeconfig_paths(options)?;
    if !paths.is_empty() {
        return read_context(&paths, context);
    }
    if let Some(name) = context {
        return Err(unusable(format!(
            "there is no kubeconfig, and so no context {}",
            printable(name)
        ))
        .help("pass --kubeconfig FILE, or in a pod leave out --context to use its own cluster"));
    }
    in_cluster()
}

fn kubeconfig_paths(options: &ClusterOptions) -> Result<Vec<PathBuf>> {
    if let Some(path) = &options.kubeconfig {
        refuse_content("--kubeconfig", path)?;
        return Ok(vec![path.clone()]);
    }
    let mut paths = Vec::new();
    if let Some(list) = path_variable("KUBECONFIG")? {
        for path in std::env::split_paths(&list) {
            refuse_content("KUBECONFIG", &path)?;
            if !path.as_os_str().is_empty() {
                paths.push(path);
            }
        }
    }
    if paths.is_empty()
        && let Some(home) = home_dir()
    {
        let default = home.join(".kube/config");
        if default.exists() {
            paths.push(default);
        }
    }
    Ok(paths)
}

fn in_cluster() -> Result<ContextSettings> {
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
        return Err(ErrorKind::Refused
            .because("no cluster is configured: there is no kubeconfig, and this is not a pod")
            .help("pass --kubeconfig FILE, or set KUBECONFIG"));
    }
    if !Path::new(POD_TOKEN).exists() {
        return Err(ErrorKind::Refused
            .because(format!("this pod has no service account token at {POD_TOKEN}"))
            .help("set automountServiceAccountToken: true in the pod's spec"));
    }
    let pod = Config::incluster()
        .map_err(|error| unusable(format!("{error}: {}", root_cause(&error))))?;
    let cluster = kube::config::Cluster {
        server: Some(pod.cluster_url.to_string()),
        certificate_authority: pod.root_cert_file.map(|path| path.to_string_lossy().into()),
        ..Default::default()
    };
    let namespace = Some(pod.default_namespace);
    Ok(ContextSettings { cluster, user: pod.auth_info, namespace, ..ContextSettings::default() })
}

fn server_url(settings: &ContextSettings) -> Result<Url> {
    let Some(text) = &settings.cluster.server else {
        return Err(unusable("its cluster has no server"));
    };
    let mut url = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => return Err(unusable("its server is not a URL that starts with https://")),
    };
    // The address appears in messages. These two calls fail only for a URL without a host.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    Ok(url)
}

fn tls_settings(settings: &ContextSettings) -> Result<TlsSettings> {
    let pem = certificate_authority(&settings.cluster)?;
    let trust = TlsSettings::trusting(pem.as_deref())
        .ok_or_else(|| unusable("its certificate-authority holds no PEM certificate"))?;
    Ok(TlsSettings {
        skips_verification: settings.cluster.insecure_skip_tls_verify == Some(true),
        server_name: settings.cluster.tls_server_name.clone(),
        client_certificate: client_certificate(&settings.user)?,
        ..trust
    })
}
