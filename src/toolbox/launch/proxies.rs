//! The Jobs' proxies. A password goes into the cluster only if a flag gave it.

use url::Url;

use crate::error::Result;
use crate::net::{Proxies, Proxy, is_loopback};

/// Each outranks the user's own variable. An empty one means none.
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
    /// The pod's variable.
    pub variable: &'static str,
    pub url: String,
    pub has_login: bool,
}

impl JobProxies {
    pub fn choose(flags: &ProxyFlags, shell: &Proxies) -> Result<Self> {
        let mut proxies = Vec::new();
        for (variable, flag, typed, inherited) in [
            ("HTTPS_PROXY", "--https-proxy", &flags.https_proxy, &shell.https),
            ("HTTP_PROXY", "--http-proxy", &flags.http_proxy, &shell.http),
        ] {
            let proxy = match (typed, inherited) {
                (Some(text), _) if !text.is_empty() => Proxy { origin: flag, text: text.clone() },
                (None, Some(proxy)) => proxy.clone(),
                _ => continue,
            };
            let Some(url) = usable_url(&proxy, flag)? else { continue };
            let has_login = !url.username().is_empty() || url.password().is_some();
            if has_login && typed.is_none() {
                let help = format!("to copy them into a Secret for the Jobs, pass {flag}");
                let origin = proxy.origin;
                tracing::warn!(help, "{origin} is passed on without its user name and password");
                proxies.push(JobProxy { variable, url: without_login(url), has_login: false });
            } else {
                proxies.push(JobProxy { variable, url: proxy.text, has_login });
            }
        }
        let no_proxy = flags.no_proxy.as_ref().unwrap_or(&shell.no_proxy).clone();
        Ok(Self { proxies, no_proxy })
    }
}

/// `None` for a proxy that is left out. Text that is no URL is never passed on, since any part of it
/// may be a password.
fn usable_url(proxy: &Proxy, flag: &str) -> Result<Option<Url>> {
    let why = match proxy.url() {
        Ok(url) if !is_loopback(&url) => return Ok(Some(url)),
        // It may have been meant for other programs.
        Err(error) if proxy.origin == "ALL_PROXY" => error.message,
        Err(error) if !proxy.text.parse().is_ok_and(|url| is_loopback(&url)) => {
            let help = format!(
                "pass {flag}=http://USER:PASSWORD@HOST:PORT, with / ? # in a password as \
                 %2F %3F %23, or {flag}= for no proxy"
            );
            return Err(error.help(help));
        }
        _ => "a pod cannot reach this machine's loopback".into(),
    };
    tracing::warn!("{} is not passed on: {why}", proxy.origin);
    Ok(None)
}

fn without_login(url: Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default())
}
