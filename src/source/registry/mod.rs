//! Pulls from registries: from each mirror in turn, until one has the whole image.

mod access;
mod failure;
mod session;
mod token;
mod transport;
mod trust;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderValue;
use reqwest::Url;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use self::session::{Leniency, Session};
use self::transport::{Exceptions, Transport};
use self::trust::Trust;
pub use self::trust::ca_certificates;
use super::PullOptions;
use super::digest::Digest;
use super::logins::Keyring;
use super::mirrors::{Endpoint, MirrorFlag, Mirrors};
use super::reference::{Reference, parse_host};
use crate::bundle::Files;
use crate::cluster::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::names::NamespacedName;
use crate::retry::{Backoff, Deadline};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Digest,
    Files,
}

/// The options, checked as far as they can be without I/O.
pub struct Settings {
    options: PullOptions,
    exceptions: Exceptions,
    mirrors: Vec<MirrorFlag>,
    secrets: Vec<NamespacedName>,
}

impl Settings {
    pub fn new(options: PullOptions) -> Result<Self> {
        let hosts = |flag: &str, texts: &[String]| {
            let refuse = |why| ErrorKind::Usage.because(format!("cannot use {flag}: {why}"));
            parse_all(texts, |text| parse_host(text).map_err(refuse))
        };
        Ok(Self {
            exceptions: Exceptions {
                plain_http: hosts("--plain-http", &options.plain_http)?,
                unverified: hosts("--insecure-skip-tls-verify", &options.insecure_hosts)?,
            },
            mirrors: parse_all(&options.mirrors, MirrorFlag::parse)?,
            secrets: parse_all(&options.pull_secrets, str::parse)?,
            options,
        })
    }
}

/// An empty variable in a Job's template is no value.
fn parse_all<T>(texts: &[String], parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    texts.iter().filter(|text| !text.is_empty()).map(|text| parse(text)).collect()
}

/// What all pulls of a run share.
pub struct Registries {
    transport: Transport,
    exceptions: Exceptions,
    keyring: Keyring,
    mirrors: Mirrors,
    deadline: Deadline,
    /// The header that each repository last accepted, for the next pull to start with.
    accepted: Mutex<BTreeMap<Url, HeaderValue>>,
}

impl Registries {
    pub fn load(settings: &Settings, cluster: Connection, deadline: Deadline) -> Result<Self> {
        let Settings { options, exceptions, secrets, .. } = settings;
        let conf = options.registries_conf.as_deref().map(Mirrors::read);
        let mut mirrors = conf.transpose()?.unwrap_or_default();
        mirrors.flags.clone_from(&settings.mirrors);
        Ok(Self {
            transport: Transport::new(Trust::load(&options.ca_files)?, deadline),
            exceptions: exceptions.clone(),
            keyring: Keyring::load(&options.auth_files, secrets.clone(), cluster)?,
            mirrors,
            deadline,
            accepted: Mutex::default(),
        })
    }

    pub async fn pull(&self, image: &Reference, want: Want) -> Result<(Digest, Files)> {
        self.pull_in_rounds(image, want).await.map_err(|mut error| {
            for mirror in self.mirrors.passed_over(image) {
                error.message += &format!("\n  {mirror}");
            }
            error
        })
    }

    /// Each endpoint gets one attempt a round, so that a dead one costs the others little. The last
    /// one left retries each request by itself, and keeps the layers that it has.
    async fn pull_in_rounds(&self, image: &Reference, want: Want) -> Result<(Digest, Files)> {
        let mut candidates = self.candidates(image)?;
        let mut backoff = Backoff::until(self.deadline);
        loop {
            for turn in 0..candidates.len() {
                let is_last_hope = candidates.iter().filter(|it| it.may_work()).count() == 1
                    && !candidates.iter().any(Candidate::has_a_bad_image);
                let Some(candidate) = candidates.get_mut(turn) else { continue };
                if let Some(pulled) = candidate.attempt(want, is_last_hope, self.deadline).await? {
                    return Ok(pulled);
                }
                if is_last_hope && candidate.has_had_its_last_turn {
                    return Err(summary(image, &candidates));
                }
            }
            backoff.pause_after(summary(image, &candidates)).await?;
        }
    }

    fn candidates(&self, image: &Reference) -> Result<Vec<Candidate<'_>>> {
        let mut candidates = Vec::new();
        for Endpoint { reference, insecure, blocked } in self.mirrors.endpoints(image)? {
            let name = reference.to_string();
            let leniency = if insecure { Leniency::Unverified } else { Leniency::None };
            let session = Session::new(self, reference.clone(), leniency)?;
            let falls_back = insecure && !blocked && !session.is_plain();
            let failure = blocked.then(|| {
                ErrorKind::Unavailable
                    .because("it is blocked by --registries-conf")
                    .help("name a mirror that has the image, or lift the block")
            });
            candidates.push(Candidate::new(name.clone(), session, failure));
            if falls_back {
                let session = Session::new(self, reference, Leniency::AnonymousHttp)?;
                let name = format!("{name} over HTTP (logins need --plain-http)");
                candidates.push(Candidate::new(name, session, None));
            }
        }
        Ok(candidates)
    }
}

struct Candidate<'a> {
    name: String,
    session: Session<'a>,
    failure: Option<Error>,
    failed_at: Instant,
    has_had_its_last_turn: bool,
}

impl<'a> Candidate<'a> {
    fn new(name: String, session: Session<'a>, failure: Option<Error>) -> Self {
        Self { name, session, failure, failed_at: Instant::now(), has_had_its_last_turn: false }
    }

    fn kind(&self) -> Option<ErrorKind> {
        self.failure.as_ref().map(|failure| failure.kind)
    }

    fn may_work(&self) -> bool {
        matches!(self.kind(), None | Some(ErrorKind::Temporary))
    }

    fn has_a_bad_image(&self) -> bool {
        matches!(self.kind(), Some(ErrorKind::Invalid | ErrorKind::TooLarge))
    }

    /// What is left of the pause that it asked for.
    fn pause(&self) -> std::time::Duration {
        let asked = self.failure.as_ref().and_then(|failure| failure.retry_after);
        asked.unwrap_or_default().saturating_sub(self.failed_at.elapsed())
    }

    /// Fails only for a fault that no other endpoint could mend.
    async fn attempt(
        &mut self,
        want: Want,
        is_last_hope: bool,
        deadline: Deadline,
    ) -> Result<Option<(Digest, Files)>> {
        if !self.may_work() || !self.pause().is_zero() {
            return Ok(None);
        }
        self.session.is_last_hope.store(is_last_hope, Relaxed);
        self.has_had_its_last_turn = is_last_hope;
        let pull = self.session.pull(want);
        let result = if is_last_hope {
            pull.await
        } else {
            timeout_at(deadline.at, pull)
                .await
                .unwrap_or_else(|_| Err(deadline.exceeded("the pull")))
        };
        match result {
            Ok(pulled) => return Ok(Some(pulled)),
            Err(error) if matches!(error.kind, ErrorKind::Usage | ErrorKind::Refused) => {
                return Err(error);
            }
            Err(error) => {
                tracing::debug!("{}: {}", self.name, error.message);
                (self.failure, self.failed_at) = (Some(error), Instant::now());
            }
        }
        Ok(None)
    }
}

/// A bad image is bad everywhere. Otherwise there is hope while any failure is temporary.
fn summary(image: &Reference, candidates: &[Candidate<'_>]) -> Error {
    let decisive = (candidates.iter().find(|it| it.has_a_bad_image()))
        .or(candidates.iter().filter(|it| it.may_work()).min_by_key(|it| it.pause()))
        .or(candidates.first());
    let mut error = (decisive.and_then(|it| it.failure.clone()))
        .unwrap_or_else(|| ErrorKind::Unforeseen.because("no registry was asked"))
        .retry_after(decisive.map(Candidate::pause));
    if !matches!(candidates, [only] if only.name == image.to_string()) {
        // In a disconnected cluster the origin never answers, and it is the mirror that needs mending.
        if decisive.is_some_and(|it| it.may_work() && it.name == image.to_string())
            && let Some(help) = candidates.first().and_then(|it| it.failure.as_ref()?.help.clone())
        {
            error.help = Some(help);
        }
        error.message = "every place failed:".into();
        for Candidate { name, failure, .. } in candidates {
            let cause = failure.as_ref().map_or("not asked", |failure| &failure.message);
            error.message += &format!("\n  {name}: {}", cause.replace('\n', "\n  "));
        }
    }
    error
}
