//! The one registry client. It pulls: from each mirror in turn, until one has the whole image.

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::options::PullSettings;
use super::session::{ClientState, Insecurity, Session};
use super::transport::RegistryTransport;
use super::trust::Trust;
use crate::error::{Error, ErrorKind, Result};
use crate::oci::credentials::{Keyring, LazySecrets};
use crate::oci::digest::Digest;
use crate::oci::image::ImageReader;
use crate::oci::mirrors::{Mirrors, PullEndpoint};
use crate::oci::reference::Reference;
use crate::oci::signature::{SignatureRequirement, Verification, read_verified};
use crate::retry::{Backoff, Deadline};

/// One attempt at one endpoint, with what it needs.
type Work<With, T> = for<'a> fn(&'a Session<'a>, &'a With) -> BoxFuture<'a, Result<T>>;

pub struct RegistryClient {
    shared: ClientState,
    mirrors: Mirrors,
}

impl RegistryClient {
    /// Reads the files that `settings` names.
    pub fn new(
        settings: &PullSettings,
        secrets: LazySecrets,
        mirror_sets: &[Value],
        deadline: Deadline,
    ) -> Result<Self> {
        let PullSettings { options, insecure_hosts, .. } = settings;
        let mirrors = settings.mirrors(mirror_sets)?;
        let shared = ClientState {
            transport: RegistryTransport::new(Trust::load(&options.ca_files)?, deadline),
            insecure_hosts: insecure_hosts.clone(),
            keyring: Keyring::load(&options.auth_files, secrets)?,
            deadline,
            accepted: Default::default(),
        };
        Ok(Self { shared, mirrors })
    }

    /// The digest that a reference names now.
    pub async fn resolve(&self, image: &Reference) -> Result<Digest> {
        Ok(self.anywhere(image, |session, ()| Box::pin(session.manifest()), &()).await?.0)
    }

    /// An image and its signatures come from one place.
    pub async fn pull<R: ImageReader>(
        &self,
        image: &Reference,
        demands: &[SignatureRequirement],
        reader: &R,
    ) -> Result<(R::Output, Option<Verification>)> {
        let pull: Work<(&[SignatureRequirement], &R), _> = |session, (demands, reader)| {
            Box::pin(async move {
                let (digest, json) = session.manifest().await?;
                read_verified(session, (digest, &json), demands, *reader).await
            })
        };
        self.anywhere(image, pull, &(demands, reader)).await
    }

    async fn anywhere<W, T>(&self, image: &Reference, work: Work<W, T>, with: &W) -> Result<T> {
        self.in_rounds(image, work, with).await.map_err(|mut error| {
            error
                .message
                .extend(self.mirrors.passed_over(image).iter().map(|it| format!("\n  {it}")));
            // The Secret might have helped, and so it is the thing to repair first.
            if let (ErrorKind::Unavailable, Some(secret)) =
                (error.kind, self.shared.keyring.unreadable_secret())
            {
                error = Error { message: error.message, ..secret.clone() };
            }
            error
        })
    }

    /// Each endpoint gets one attempt a round, so that a dead one costs the others little. The last
    /// one left retries each request by itself, and keeps the layers that it has.
    async fn in_rounds<W, T>(&self, image: &Reference, work: Work<W, T>, with: &W) -> Result<T> {
        let (mut candidates, deadline) = (self.candidates(image)?, self.shared.deadline);
        let mut backoff = Backoff::until(deadline);
        loop {
            for turn in 0..candidates.len() {
                let is_last = candidates.iter().filter(|it| it.may_work()).count() == 1
                    && !candidates.iter().any(Candidate::has_a_bad_image);
                let is_due = |it: &&mut Candidate<'_>| it.may_work() && it.pause().is_zero();
                let Some(candidate) = candidates.get_mut(turn).filter(is_due) else { continue };
                candidate.session.retries_requests = is_last;
                let attempt = work(&candidate.session, with);
                let result = if is_last {
                    attempt.await
                } else {
                    let late = |_| Err(deadline.exceeded("the pull"));
                    timeout_at(deadline.at, attempt).await.unwrap_or_else(late)
                };
                match result {
                    // The options and the cluster are the same for every endpoint.
                    Err(error) if !matches!(error.kind, ErrorKind::Usage | ErrorKind::Refused) => {
                        tracing::debug!("{}: {}", candidate.name, error.message);
                        (candidate.failure, candidate.failed_at) = (Some(error), Instant::now());
                    }
                    result => return result,
                }
                let (answered, twin) =
                    (candidates.get(turn).filter(|it| it.session.has_answered()), turn + 1);
                let verdict = answered.map(|it| (it.session.reference.clone(), it.failure.clone()));
                // What was said over TLS holds, and plain HTTP need not be tried.
                if let (Some((reference, failure)), Some(plain)) =
                    (verdict, candidates.get_mut(twin))
                    && plain.session.reference == reference
                {
                    plain.failure = failure.filter(|it| it.kind != ErrorKind::Temporary);
                }
                if is_last {
                    return Err(summary(image, &without_unanswered_schemes(candidates)));
                }
            }
            candidates = without_unanswered_schemes(candidates);
            backoff.pause_after(summary(image, &candidates)).await?;
        }
    }

    fn candidates(&self, image: &Reference) -> Result<Vec<Candidate<'_>>> {
        let (mut candidates, failed_at) = (Vec::new(), Instant::now());
        for PullEndpoint { reference, insecure, blocked_by } in self.mirrors.endpoints(image)? {
            let name = reference.to_string();
            let insecurity = if insecure { Insecurity::Unverified } else { Insecurity::None };
            let session = Session::new(&self.shared, reference.clone(), insecurity)?;
            let falls_back = insecure && blocked_by.is_none() && !session.is_plain();
            let failure = blocked_by.map(|what| {
                ErrorKind::Unavailable
                    .because(format!("it is blocked by {what}"))
                    .help("name a mirror that has the image, or lift the block")
            });
            candidates.push(Candidate { name: name.clone(), session, failure, failed_at });
            if falls_back {
                let session = Session::new(&self.shared, reference, Insecurity::AnonymousHttp)?;
                let name = format!("{name} over HTTP (credentials need --plain-http)");
                candidates.push(Candidate { name, session, failure: None, failed_at });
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
}

impl Candidate<'_> {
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
}

/// An insecure endpoint is tried with TLS and without. Once it has answered in one way, the failure
/// of the other explains nothing, and is no reason to wait.
fn without_unanswered_schemes(mut candidates: Vec<Candidate<'_>>) -> Vec<Candidate<'_>> {
    let answered = candidates.iter().filter(|it| it.session.has_answered());
    let answered = Vec::from_iter(answered.map(|it| it.session.reference.clone()));
    candidates.retain(|it| it.session.has_answered() || !answered.contains(&it.session.reference));
    candidates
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
        // In a disconnected cluster the origin never answers, and it is the mirror that needs fixing.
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
