//! Asks a registry what is attached to an image.

use futures_util::future::BoxFuture;
use http::HeaderMap;
use http::header::LINK;
use oci_client::manifest::OciDescriptor;

use super::host::host_of;
use super::parameters::take_parameters;
use super::session::Session;
use super::target::Target;
use crate::error::{ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::limits::past_limit;
use crate::oci::signature::{AttachmentPlace, Attachments, listed_in};
use crate::reason::Reason;
use crate::text::count;

/// A page has fifty referrers or more, so ten pages list more than the hundred that we read.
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
        match self.probe(self.url(&format!("manifests/{tag}"))?.into(), &[404]).await? {
            Some(response) => listed_in(&response.body.document().await?),
            None => Ok(Vec::new()),
        }
    }

    async fn referrers(&self, image: &Digest) -> Result<Vec<OciDescriptor>> {
        let mut referrers = Vec::new();
        let mut target = Target::from(self.url(&format!("referrers/{image}"))?);
        for index in 0..MAX_PAGES {
            let is_first_page = index == 0;
            let absent_statuses = if is_first_page { NO_REFERRERS_API } else { &[] };
            let Some(response) = self.probe(target.clone(), absent_statuses).await? else {
                return Ok(referrers);
            };

            let next = next_page(&target, &response.headers);
            let page = response.body.document().await?;
            // Some registries that lack the API answer with a web page.
            if !is_first_page || page.trim_ascii_start().starts_with(b"{") {
                referrers.extend(listed_in(&page)?);
            }

            let Some(next) = next else { return Ok(referrers) };
            // A request to another origin would carry our credential there.
            if next.url.origin() != target.url.origin() {
                return Err(ErrorKind::Unavailable
                    .because(format!("its next page is at another address, {}", host_of(&next.url)))
                    .reason(Reason::RegistryUnavailable)
                    .help("have the registry's external URL corrected"));
            }
            let url = self.with_namespace(next.url.clone());
            target = if url == next.url { next } else { url.into() };
        }
        Err(past_limit("its answer", count(MAX_PAGES, "page")))
    }
}

/// Reads headers such as `Link: <URL>; rel="prev", <URL>; rel="next"`.
fn next_page(current: &Target, headers: &HeaderMap) -> Option<Target> {
    for value in headers.get_all(LINK) {
        let text = String::from_utf8_lossy(value.as_bytes());
        let mut rest = &*text;
        while let Some((_, link)) = rest.split_once('<')
            && let Some((location, after)) = link.split_once('>')
        {
            rest = after;
            let relations = take_parameters(&mut rest, ';').remove("rel").unwrap_or_default();
            if relations.split_whitespace().any(|relation| relation.eq_ignore_ascii_case("next")) {
                return current.join(location);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_the_link_with_that_relation() {
        let current = Target::from(url::Url::parse("https://a.test/1").unwrap());
        for (values, expected) in [
            (&[r#"</0>; rel="prev""#, "</2>;REL=Next"][..], Some("https://a.test/2")),
            (&[r#"</0>; title="<next>", </2?a,b>; rel="last next""#], Some("https://a.test/2?a,b")),
            (&[r#"</0>; rel="prev"; title="next""#, "</3>; rel=next-archive"], None),
        ] {
            let headers = values.iter().map(|value| (LINK, value.parse().unwrap())).collect();
            assert_eq!(next_page(&current, &headers).map(|next| next.uri()).as_deref(), expected);
        }
    }
}
