//! Finds the cluster's address and credentials, and builds a client for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::Uri;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{self, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioExecutor;
use kube::Config;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::sync::OnceCell;
use tower::{BoxError, Service, ServiceBuilder};

use super::client::Cluster;
use crate::error::{Error, ErrorKind, Result, root_cause};
use crate::proxy::{Proxies, Proxy};
use crate::retry::{CONNECT_TIMEOUT, Deadline};

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    pub namespace: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// A cluster that is reached on first use, so that work which needs none asks for none.
#[derive(Clone)]
pub struct Connection {
    options: ClusterOptions,
    deadline: Deadline,
    cluster: Arc<OnceCell<Cluster>>,
}

impl Connection {
    pub fn new(options: ClusterOptions, deadline: Deadline) -> Self {
        Self { options, deadline, cluster: Arc::default() }
    }

    pub fn to(cluster: Cluster) -> Self {
        let (options, deadline) = (ClusterOptions::default(), cluster.deadline);
        Self { options, deadline, cluster: Arc::new(cluster.into()) }
    }

    pub async fn open(&self) -> Result<&Cluster> {
        self.cluster.get_or_try_init(|| connect(&self.options, self.deadline)).await
    }
}

async fn connect(options: &ClusterOptions, deadline: Deadline) -> Result<Cluster> {
    // kube takes the process's provider. It is no error that there is one already.
    #[allow(deprecated, reason = "the other provider, aws-lc, adds megabytes to the image")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (config, named_proxy) = configuration(options).await?;
    let (host, port) = (config.cluster_url.host().unwrap_or_default(), config.cluster_url.port());
    let mut endpoint = port.map_or(host.to_owned(), |port| format!("{host}:{port}"));

    // kube's own connector leaves Nagle's algorithm on, which holds each request for 40 ms.
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    direct.set_connect_timeout(Some(CONNECT_TIMEOUT));

    let proxy = match (named_proxy, config.cluster_url.to_string().parse()) {
        (Some(text), _) => Some(Proxy { origin: "the kubeconfig's proxy-url", text }.url()?),
        (None, server) => Proxies::from_env().of(&server.map_err(unusable)?)?,
    };
    // The matcher parts a proxy's address from its credentials.
    let proxy = proxy.and_then(|proxy| {
        Matcher::builder().all(proxy.as_str()).build().intercept(&config.cluster_url)
    });
    let client = match proxy {
        None => client(&config, direct),
        Some(proxy) => {
            endpoint = format!("{endpoint} (through the proxy {})", proxy.uri());
            let connector = config.rustls_https_connector_with_connector(direct);
            let mut tunnel = Tunnel::new(proxy.uri().clone(), connector.map_err(unusable)?);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            client(&config, tunnel)
        }
    };
    let namespace = options.namespace.clone().unwrap_or(config.default_namespace);
    Ok(Cluster::new(client.map_err(unusable)?, endpoint, namespace, deadline))
}

/// Without kube's retry layer, since ours is the one policy.
fn client<C>(config: &Config, connector: C) -> kube::Result<kube::Client>
where
    C: Service<Uri, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    C::Response: connect::Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin,
{
    let transport = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(config.rustls_https_connector_with_connector(connector)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(transport);
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// Also gives the kubeconfig's own `proxy-url`, which outranks the environment. A kubeconfig that
/// is broken is an error, and never a reason to try the pod's account.
async fn configuration(options: &ClusterOptions) -> Result<(Config, Option<String>)> {
    let in_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let in_environment = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let file = match &options.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None if in_environment || in_home => Kubeconfig::read(),
        None => return Ok((in_cluster()?, None)),
    };
    let file = file.map_err(unusable)?;
    let context = options.context.as_ref().or(file.current_context.as_ref());
    let named_proxy = context.and_then(|context| proxy_of(&file, context));
    let choice = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
    Ok((Config::from_custom_kubeconfig(file, &choice).await.map_err(unusable)?, named_proxy))
}

fn proxy_of(file: &Kubeconfig, context: &str) -> Option<String> {
    let context = file.contexts.iter().find(|named| named.name == context)?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
}

fn in_cluster() -> Result<Config> {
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
    Config::incluster().map_err(unusable)
}

fn unusable(error: impl std::error::Error + 'static) -> Error {
    // Only first lines: a YAML error goes on to quote the kubeconfig, which holds secrets.
    let first_line = |text: String| text.lines().next().unwrap_or_default().to_owned();
    let (outer, root) = (first_line(error.to_string()), first_line(root_cause(&error)));
    let cause = if outer.contains(&root) { outer } else { format!("{outer}: {root}") };
    ErrorKind::Refused
        .because(format!("cannot use the cluster's configuration: {cause}"))
        .help("check --kubeconfig, KUBECONFIG and --context")
}
