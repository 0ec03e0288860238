//! Finds the addresses of one host.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hyper_util::client::legacy::connect::dns::Name;
use tower::Service;

use super::failure::Failure;
use super::resolver::Resolver;
use crate::machine::AVOIDS_NSS;

/// What glibc, musl and macOS say when DNS has answered that there is no such name.
const NO_SUCH_HOST: [&str; 3] =
    ["Name or service not known", "Name does not resolve", "nodename nor servname"];

type Found = Result<std::vec::IntoIter<SocketAddr>, Failure>;
type Answer = Shared<BoxFuture<'static, Found>>;

/// A look-up outlives the request that began it. So one that must wait out a silent nameserver
/// still serves a later attempt, however impatient each attempt is.
#[derive(Clone, Default)]
pub struct LookUp(Arc<Mutex<Option<Answer>>>);

impl LookUp {
    /// Has the next connection ask again.
    pub fn forget(&self) {
        self.answer().take();
    }

    fn answer(&self) -> MutexGuard<'_, Option<Answer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service<Name> for LookUp {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Failure;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, host: Name) -> Answer {
        let start = || {
            let task = tokio::spawn(async move { addresses(host.as_str()).await });
            task.map(|it| it.unwrap_or_else(|error| Err(Failure::of(&error)))).boxed().shared()
        };
        self.answer().get_or_insert_with(start).clone()
    }
}

/// The connector puts in the port.
async fn addresses(host: &str) -> Found {
    if AVOIDS_NSS {
        let found = Resolver::of_this_machine().look_up(host).await?;
        return Ok(Vec::from_iter(found.into_iter().map(|ip| (ip, 0).into())).into_iter());
    }
    match tokio::net::lookup_host((host, 0)).await.map_err(|error| error.to_string()) {
        Ok(found) => Ok(Vec::from_iter(found).into_iter()),
        Err(why) if NO_SUCH_HOST.iter().any(|words| why.contains(words)) => {
            Err(Failure::NoSuchHost(host.into()))
        }
        Err(why) => Err(Failure::NoNameserver(why)),
    }
}
