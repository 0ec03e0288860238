//! The endpoints that one pull may use, and how each of them has failed so far.

use std::time::Duration;

use tokio::time::Instant;

use super::session::{ClientState, Insecurity, Session};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::mirrors::PullEndpoint;
use crate::oci::reference::Reference;
use crate::reason::Reason;

/// In the order in which to try them. An insecure endpoint is listed twice: first with TLS, and
/// then with plain HTTP.
pub struct Candidates<'a>(Vec<Candidate<'a>>);

struct Candidate<'a> {
    /// What messages call it.
    name: String,
    is_source: bool,
    session: Session<'a>,
    failure: Option<Error>,
    failed_at: Instant,
}

impl<'a> Candidates<'a> {
    pub fn new(shared: &'a ClientState, endpoints: Vec<PullEndpoint>) -> Result<Self> {
        let mut candidates = Vec::new();
        for endpoint in &endpoints {
            let PullEndpoint { reference, is_source, insecure, blocked_by, .. } = endpoint;
            let insecurity = if *insecure { Insecurity::Unverified } else { Insecurity::None };
            let session = Session::new(shared, endpoint, insecurity)?;
            let may_fall_back = *insecure && blocked_by.is_none() && !session.is_plain_http();

            let mut candidate = Candidate::new(reference.to_string(), *is_source, session);
            if let Some(rule) = blocked_by {
                let error = ErrorKind::Unavailable
                    .because(format!("it is blocked by {rule}"))
                    .reason(Reason::RegistryBlocked);
                let help = "name a mirror that has the image, or lift the block";
                candidate.failure = Some(error.help(help));
            }
            candidates.push(candidate);

            if may_fall_back {
                let name = format!("{reference} over HTTP (credentials need --plain-http)");
                let session = Session::new(shared, endpoint, Insecurity::AnonymousHttp)?;
                candidates.push(Candidate::new(name, *is_source, session));
            }
        }
        Ok(Self(candidates))
    }

    /// The indexes of the candidates. Those that have stalled come last, since they take the
    /// longest.
    pub fn next_round(&self) -> Vec<usize> {
        let has_stalled = |index: &usize| {
            self.0.get(*index).is_some_and(|candidate| candidate.session.timer.has_stalled())
        };
        let (stalled, others): (Vec<_>, Vec<_>) = (0..self.0.len()).partition(has_stalled);
        [others, stalled].concat()
    }

    /// Whether just one candidate may still work, and is worth waiting for.
    pub fn is_one_left(&self) -> bool {
        self.0.iter().filter(|candidate| candidate.may_work()).count() == 1
            && !self.0.iter().any(Candidate::has_bad_image)
    }

    /// If the candidate is the image's source and is about to be asked in place of its mirrors,
    /// gives a line for each of their failures.
    pub fn failed_mirrors_before(&self, index: usize) -> Option<String> {
        let source = self.0.get(index).filter(|candidate| candidate.is_source)?;
        let failed = self.0.iter().filter(|other| !other.is_source && other.failure.is_some());
        let lines: String = failed.map(Candidate::line).collect();
        if source.is_due() && !lines.is_empty() { Some(lines) } else { None }
    }

    /// Returns `None` if the candidate has failed for good, or has asked for a longer pause.
    pub fn session_if_due(&mut self, index: usize) -> Option<&mut Session<'a>> {
        let candidate = self.0.get_mut(index)?;
        if candidate.is_due() { Some(&mut candidate.session) } else { None }
    }

    pub fn record_failure(&mut self, index: usize, error: Error) {
        let Some([candidate, later @ ..]) = self.0.get_mut(index..) else { return };
        tracing::debug!("{}: {}", candidate.name, error.message);

        // An attempt that the deadline cut short says less than the failure before it.
        if error.reason == Reason::DeadlineExceeded && candidate.failure.is_some() {
            return;
        }

        // If the endpoint has refused over TLS, there is no need to ask it over plain HTTP.
        if candidate.session.has_answered()
            && let Some(plain_http) = later.first_mut()
            && plain_http.session.endpoint() == candidate.session.endpoint()
        {
            plain_http.failure =
                if error.kind == ErrorKind::Temporary { None } else { Some(error.clone()) };
        }
        candidate.failure = Some(error);
        candidate.failed_at = Instant::now();
    }

    /// Once an insecure endpoint has answered with one scheme, its failure with the other explains
    /// nothing, and is no reason to wait.
    pub fn drop_unanswered_schemes(&mut self) {
        let mut answered = Vec::new();
        for Candidate { session, .. } in &self.0 {
            if session.has_answered() {
                answered.push(session.endpoint());
            }
        }
        self.0.retain(|Candidate { session, .. }| {
            session.has_answered() || !answered.contains(&session.endpoint())
        });
    }

    /// One error for all the failures.
    pub fn summary(&self, image: &Reference) -> Error {
        let decisive = self.decisive();
        let mut error = match decisive.and_then(|candidate| candidate.failure.clone()) {
            Some(failure) => failure,
            None => ErrorKind::Unforeseen.because("no registry was asked"),
        };
        error.retry_after = decisive.map(Candidate::remaining_pause);

        let origin = image.to_string();
        if matches!(self.0.as_slice(), [only] if only.name == origin) {
            return error;
        }
        if !self.0.iter().any(Candidate::has_bad_image) {
            // While the origin is down, a mirror's 404 does not show that the image is missing.
            let is_outage = self.0.last().is_some_and(|origin| origin.session.has_server_error());
            let failures = self
                .0
                .iter()
                .filter_map(|candidate| candidate.failure.as_ref())
                .filter(|failure| !(is_outage && failure.reason == Reason::ImageNotFound));
            if let Some(failure) = failures.min_by_key(|failure| rank(failure.reason)) {
                error.reason = failure.reason;
                error.help = failure.help.clone().or(error.help);
            }
        }

        error.message = "every place failed:".into();
        error.message.extend(self.0.iter().map(Candidate::line));
        error
    }

    /// The candidate whose failure decides the kind of the error. A bad image is bad everywhere.
    /// Otherwise the pull may still succeed as long as any failure is temporary.
    fn decisive(&self) -> Option<&Candidate<'a>> {
        if let Some(candidate) = self.0.iter().find(|candidate| candidate.has_bad_image()) {
            return Some(candidate);
        }
        let may_work = self.0.iter().filter(|candidate| candidate.may_work());
        may_work.min_by_key(|candidate| candidate.remaining_pause()).or(self.0.first())
    }
}

/// How well a failure explains the whole pull. Lower is better. It is usual for a mirror to lack an
/// image, and in a disconnected cluster the origin is blocked or never answers.
fn rank(reason: Reason) -> u8 {
    match reason {
        Reason::SignatureInvalid => 0,
        Reason::SignatureMissing => 1,
        Reason::RegistryUnauthorized | Reason::UntrustedCertificate | Reason::RateLimited => 2,
        Reason::ImageNotFound => 3,
        Reason::DeadlineExceeded => 5,
        Reason::RegistryBlocked => 6,
        _ => 4,
    }
}

impl<'a> Candidate<'a> {
    fn new(name: String, is_source: bool, session: Session<'a>) -> Self {
        Self { name, is_source, session, failure: None, failed_at: Instant::now() }
    }

    /// Its line in a message that lists several.
    fn line(&self) -> String {
        let cause = self.failure.as_ref().map_or("not asked", |failure| &failure.message);
        format!("\n  {}: {}", self.name, cause.replace('\n', "\n  "))
    }

    fn is_due(&self) -> bool {
        self.may_work() && self.remaining_pause().is_zero()
    }

    fn failure_kind(&self) -> Option<ErrorKind> {
        self.failure.as_ref().map(|failure| failure.kind)
    }

    fn may_work(&self) -> bool {
        matches!(self.failure_kind(), None | Some(ErrorKind::Temporary))
    }

    fn has_bad_image(&self) -> bool {
        matches!(self.failure_kind(), Some(ErrorKind::Invalid | ErrorKind::TooLarge))
    }

    /// What is left of the pause that the endpoint asked for with `Retry-After`.
    fn remaining_pause(&self) -> Duration {
        let asked = self.failure.as_ref().and_then(|failure| failure.retry_after);
        asked.unwrap_or_default().saturating_sub(self.failed_at.elapsed())
    }
}
