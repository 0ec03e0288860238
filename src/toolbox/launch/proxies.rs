//! Chooses the Jobs' proxies. A password goes into the cluster only if a flag gave it.

use url::Url;

use crate::error::Result;
use crate::net::proxy::is_loopback;
use crate::net::{Proxies, Proxy};

/// Each flag overrides the user's own environment variable. An empty value means no proxy.
#[derive(Clone, Default)]
pub struct ProxyFlags {
    pub https_proxy: Option<String>,
    pub http_proxy: Option<String>,
    pub no_proxy: Option<String>,
}

pub struct JobProxies {
    pub proxies: Vec<JobProxy>,
    pub no_proxy: String,
}

pub struct JobProxy {
    /// The name of the pod's environment variable.
    pub variable: &'static str,
    pub url: String,
    /// Whether the URL has a user name or a password.
    pub has_login: bool,
}

impl JobProxies {
    pub fn choose(flags: &ProxyFlags, environment: &Proxies) -> Result<Self> {
        let https = choose_proxy(
            "HTTPS_PROXY",
            "--https-proxy",
            flags.https_proxy.as_deref(),
            environment.https.as_ref(),
        )?;
        let http = choose_proxy(
            "HTTP_PROXY",
            "--http-proxy",
            flags.http_proxy.as_deref(),
            environment.http.as_ref(),
        )?;
        Ok(Self {
            proxies: https.into_iter().chain(http).collect(),
            no_proxy: flags.no_proxy.as_ref().unwrap_or(&environment.no_proxy).clone(),
        })
    }
}

fn choose_proxy(
    variable: &'static str,
    flag: &'static str,
    flag_value: Option<&str>,
    from_environment: Option<&Proxy>,
) -> Result<Option<JobProxy>> {
    let proxy = match (flag_value, from_environment) {
        (Some(""), _) | (None, None) => return Ok(None),
        (Some(text), _) => Proxy { origin: flag, text: text.into() },
        (None, Some(proxy)) => proxy.clone(),
    };
    let Some(url) = usable_url(&proxy, flag)? else { return Ok(None) };

    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login && flag_value.is_none() {
        let help = format!("to copy them into a Secret for the Jobs, pass {flag}");
        tracing::warn!(help, "{} is passed on without its user name and password", proxy.origin);
        return Ok(Some(JobProxy { variable, url: without_login(&url), has_login: false }));
    }
    Ok(Some(JobProxy { variable, url: proxy.text, has_login }))
}

/// Returns `None`, with a warning, for a proxy that is left out. Text that is not a URL is never
/// passed on, since any part of it may be a password.
fn usable_url(proxy: &Proxy, flag: &str) -> Result<Option<Url>> {
    const ON_LOOPBACK: &str = "a pod cannot reach this machine's loopback";
    let why = match proxy.url() {
        Ok(url) if is_loopback(&url) => ON_LOOPBACK.into(),
        Ok(url) => return Ok(Some(url)),
        // This variable may be meant for other programs, so it does not stop the launch.
        Err(error) if proxy.origin == "ALL_PROXY" => error.message,
        Err(_) if proxy.text.parse().is_ok_and(|url| is_loopback(&url)) => ON_LOOPBACK.into(),
        Err(error) => {
            return Err(error.help(format!(
                "pass {flag}=http://USER:PASSWORD@HOST:PORT, with / ? # in a password as \
                 %2F %3F %23, or {flag}= for no proxy"
            )));
        }
    };
    tracing::warn!("{} is not passed on: {why}", proxy.origin);
    Ok(None)
}

fn without_login(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default())
}
