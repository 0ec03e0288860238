//! Sends requests to the API server, for tests that make too many to run kubectl for each.

use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::variable;

pub struct ApiServer {
    runtime: Runtime,
    client: kube::Client,
}

impl ApiServer {
    /// Connects as the administrator.
    pub fn connect() -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let kubeconfig = kube::config::Kubeconfig::read_from(variable("KUBECONFIG")).unwrap();
        let client = runtime.block_on(async { kube::Client::try_from(kubeconfig).unwrap() });
        Self { runtime, client }
    }

    /// Gives the reply, or the status with which the server refused. A PATCH is a server-side apply.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Value, Box<kube::core::Status>> {
        let content_type =
            if method == "PATCH" { "application/apply-patch+yaml" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", content_type).body(body).unwrap();
        match self.runtime.block_on(self.client.request(request)) {
            Ok(reply) => Ok(reply),
            Err(kube::Error::Api(status)) => Err(status),
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }
}
