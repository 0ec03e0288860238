//! Asks a registry what is attached to an image.

use futures_util::future::BoxFuture;
use http::header::LINK;
use http::{HeaderMap, StatusCode};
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
use crate::text::count;

/// Registries put fifty referrers or more on a page, so these hold more than we would follow.
const MAX_PAGES: usize = 10;

impl Attachments for Session<'_> {
    fn look<'a>(
        &'a self,
        place: AttachmentPlace,
        image: &'a Digest,
    ) -> BoxFuture<'a, Result<Vec<OciDescriptor>>> {
        Box::pin(async move {
            match place.tag(image) {
                Some(tag) => {
                    self.tagged(&tag).await.map_err(|it| it.context(format!("the tag {tag}")))
                }
                None => self.referrers(image).await.map_err(|it| it.context("the referrers API")),
            }
        })
    }

    fn location(&self) -> String {
        self.reference.name()
    }
}

impl Session<'_> {
    async fn tagged(&self, tag: &str) -> Result<Vec<OciDescriptor>> {
        let response = self.probe(self.url(&format!("manifests/{tag}"))?).await?;
        match unless_absent(response, |status| status == StatusCode::NOT_FOUND).await? {
            Some(response) => listed_in(&response.body.document().await?),
            None => Ok(Vec::new()),
        }
    }

    async fn referrers(&self, image: &Digest) -> Result<Vec<OciDescriptor>> {
        let (mut all, mut url) = (Vec::new(), self.url(&format!("referrers/{image}"))?);
        for number in 1..=MAX_PAGES {
            // Registries that lack the API say so in many ways, and some with a web page.
            let is_absent = |status: StatusCode| {
                number == 1 && matches!(status.as_u16(), 400 | 404..=406 | 501)
            };
            let Some(response) = unless_absent(self.probe(url.clone()).await?, is_absent).await?
            else {
                return Ok(all);
            };
            let (next, page) =
                (next_page(&url, &response.headers), response.body.document().await?);
            if number > 1 || page.trim_ascii_start().starts_with(b"{") {
                all.extend(listed_in(&page)?);
            }
            let Some(next) = next else { return Ok(all) };
            // The request would carry our credential.
            if next.origin() != url.origin() {
                return Err(ErrorKind::Unavailable
                    .because(format!("its next page is at another address, {}", host_of(&next)))
                    .help("have the registry's external URL corrected"));
            }
            url = next;
        }
        Err(past_limit("its answer", count(MAX_PAGES, "page")))
    }
}

async fn unless_absent(
    response: RegistryResponse,
    is_absent: impl Fn(StatusCode) -> bool,
) -> Result<Option<RegistryResponse>> {
    if response.status.is_success() {
        return Ok(Some(response));
    }
    let reply = ErrorReply::read(response).await;
    if is_absent(reply.status) { Ok(None) } else { Err(reply.unexplained().error()) }
}

fn next_page(url: &Url, headers: &HeaderMap) -> Option<Url> {
    let mut links =
        headers.get(LINK)?.to_str().ok()?.split('<').filter_map(|it| it.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.contains("next"))?;
    url.join(target).ok()
}
