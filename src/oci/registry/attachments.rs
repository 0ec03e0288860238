//! Asks a registry what is attached to an image.

use futures_util::future::BoxFuture;
use http::HeaderMap;
use http::header::LINK;
use oci_client::manifest::OciDescriptor;
use url::Url;

use super::host::host_of;
use super::reply::ErrorReply;
use super::session::Session;
use super::transport::RegistryResponse;
use crate::error::{ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::limits::past_limit;
use crate::oci::signature::{AttachmentPlace, Attachments, listed_in};
use crate::reason::Reason;
use crate::text::count;

/// Registries put fifty referrers or more on a page, so these hold more than we would follow.
const MAX_PAGES: usize = 10;
/// Registries that lack the referrers API say so with any of these statuses.
const NO_REFERRERS_API: &[u16] = &[400, 404, 405, 406, 501];

impl Attachments for Session<'_> {
    fn list_attachments<'a>(
        &'a self,
        place: AttachmentPlace,
        image: &'a Digest,
    ) -> BoxFuture<'a, Result<Vec<OciDescriptor>>> {
        Box::pin(async move {
            let Some(tag) = place.tag(image) else {
                let referrers = self.referrers(image).await;
                return referrers.map_err(|error| error.context("the referrers API"));
            };
            self.listed_at_tag(&tag).await.map_err(|error| error.context(format!("the tag {tag}")))
        })
    }

    fn location(&self) -> String {
        self.reference.name()
    }
}

impl Session<'_> {
    async fn listed_at_tag(&self, tag: &str) -> Result<Vec<OciDescriptor>> {
        let response = self.probe(self.url(&format!("manifests/{tag}"))?).await?;
        match success_or_absent(response, &[404]).await? {
            Some(response) => listed_in(&response.body.document().await?),
            None => Ok(Vec::new()),
        }
    }

    async fn referrers(&self, image: &Digest) -> Result<Vec<OciDescriptor>> {
        let mut referrers = Vec::new();
        let mut url = self.url(&format!("referrers/{image}"))?;
        for index in 0..MAX_PAGES {
            let is_first_page = index == 0;
            let absent_statuses = if is_first_page { NO_REFERRERS_API } else { &[] };
            let response = self.probe(url.clone()).await?;
            let Some(response) = success_or_absent(response, absent_statuses).await? else {
                return Ok(referrers);
            };

            let next = next_page(&url, &response.headers);
            let page = response.body.document().await?;
            // Some registries that lack the API answer with a web page.
            if !is_first_page || page.trim_ascii_start().starts_with(b"{") {
                referrers.extend(listed_in(&page)?);
            }

            let Some(next) = next else { return Ok(referrers) };
            // A request to another origin would carry our credential there.
            if next.origin() != url.origin() {
                return Err(ErrorKind::Unavailable
                    .because(format!("its next page is at another address, {}", host_of(&next)))
                    .reason(Reason::RegistryUnavailable)
                    .help("have the registry's external URL corrected"));
            }
            url = next;
        }
        Err(past_limit("its answer", count(MAX_PAGES, "page")))
    }
}

/// Returns `None` for one of `absent_statuses`, and an error for any other failure.
async fn success_or_absent(
    response: RegistryResponse,
    absent_statuses: &[u16],
) -> Result<Option<RegistryResponse>> {
    if response.status.is_success() {
        return Ok(Some(response));
    }
    let reply = ErrorReply::read(response).await;
    if absent_statuses.contains(&reply.status.as_u16()) {
        return Ok(None);
    }
    Err(reply.without_explanation().error())
}

/// Reads a header such as `Link: <URL>; rel="next"`.
fn next_page(url: &Url, headers: &HeaderMap) -> Option<Url> {
    for link in headers.get(LINK)?.to_str().ok()?.split('<') {
        if let Some((target, parameters)) = link.split_once('>')
            && parameters.contains("next")
        {
            return url.join(target).ok();
        }
    }
    None
}
