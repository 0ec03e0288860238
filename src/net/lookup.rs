//! Finds the addresses of one host: with the C library, or with `dns` in the static binary.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hyper_util::client::legacy::connect::dns::Name;
use tower::Service;

use super::dns;
use super::failure::Failure;
use crate::machine::AVOIDS_NSS;

/// What glibc, musl and macOS say when DNS has answered that there is no such name. The standard
/// library passes on only this text, and not the error's code.
const NO_SUCH_HOST: [&str; 3] =
    ["Name or service not known", "Name does not resolve", "nodename nor servname"];

type Addresses = std::vec::IntoIter<SocketAddr>;
type SharedLookup = Shared<BoxFuture<'static, Result<Addresses, Failure>>>;

/// The lookup runs in its own task and outlives the request that began it. So a lookup that must
/// wait for a silent nameserver still serves a later attempt, however short each attempt is.
#[derive(Clone)]
pub struct HostLookup {
    host: String,
    current: Arc<Mutex<Option<SharedLookup>>>,
}

impl HostLookup {
    pub fn new(host: &str) -> Self {
        Self { host: host.to_owned(), current: Arc::default() }
    }

    /// The host's addresses, each with port 0. The connector puts in the port.
    pub fn addresses(&self) -> SharedLookup {
        self.current().get_or_insert_with(|| start(self.host.clone())).clone()
    }

    /// Makes the next connection look the host up again.
    pub fn forget(&self) {
        *self.current() = None;
    }

    fn current(&self) -> MutexGuard<'_, Option<SharedLookup>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service<Name> for HostLookup {
    type Response = Addresses;
    type Error = Failure;
    type Future = SharedLookup;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _host: Name) -> SharedLookup {
        self.addresses()
    }
}

fn start(host: String) -> SharedLookup {
    let task = tokio::spawn(async move { look_up(&host).await });
    let lookup = async move {
        let found = task.await.map_err(|error| Failure::of(&error))??;
        let addresses: Vec<_> = found.into_iter().map(|ip| SocketAddr::new(ip, 0)).collect();
        Ok(addresses.into_iter())
    };
    lookup.boxed().shared()
}

async fn look_up(host: &str) -> Result<Vec<IpAddr>, Failure> {
    if let Ok(address) = host.parse() {
        return Ok(vec![address]);
    }
    if AVOIDS_NSS { dns::look_up(host).await } else { ask_the_c_library(host).await }
}

async fn ask_the_c_library(host: &str) -> Result<Vec<IpAddr>, Failure> {
    let why = match tokio::net::lookup_host((host, 0)).await {
        Ok(found) => return Ok(found.map(|address| address.ip()).collect()),
        Err(error) => error.to_string(),
    };
    if NO_SUCH_HOST.iter().any(|words| why.contains(words)) {
        return Err(Failure::NoSuchHost(host.into()));
    }
    Err(Failure::NoNameserver(why))
}
