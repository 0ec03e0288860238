//! The address of one request.
//!
//! `Url` respells a path and a query, such as `'` as `%27`. That breaks the signature in a
//! redirect to a storage service, so the text that the server gave is kept beside it.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;

/// The characters that our HTTP library cannot send as they are.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'<').add(b'>');
const UNSENDABLE_IN_PATH: &AsciiSet = &UNSENDABLE.add(b'`');
const UNSENDABLE_IN_QUERY: &AsciiSet = &UNSENDABLE.add(b'"');

#[derive(Clone)]
pub struct Target {
    /// Decides the host, and whether it may be asked.
    pub url: Url,
    path_and_query: String,
}

impl From<Url> for Target {
    fn from(url: Url) -> Self {
        let mut path_and_query = url.path().to_owned();
        if let Some(query) = url.query() {
            path_and_query += &format!("?{query}");
        }
        Self { url, path_and_query }
    }
}

impl Target {
    /// Follows a `Location` or a `Link` in the reply from this address.
    pub fn join(&self, location: &str) -> Option<Self> {
        let url = self.url.join(location).ok()?;
        let location = location.split('#').next()?;
        let (before_query, query) = match location.split_once('?') {
            Some((before_query, query)) => (before_query, Some(query)),
            None => (location, None),
        };

        let path = whole_path_in(before_query).unwrap_or(url.path());
        let mut path_and_query = utf8_percent_encode(path, UNSENDABLE_IN_PATH).to_string();
        if let Some(query) = query {
            path_and_query += &format!("?{}", utf8_percent_encode(query, UNSENDABLE_IN_QUERY));
        }
        Some(Self { url, path_and_query })
    }

    pub fn uri(&self) -> String {
        self.url.origin().ascii_serialization() + &self.path_and_query
    }
}

/// Returns `None` for a path that has to be resolved: a relative one, or one with `.` or `..` in
/// it.
fn whole_path_in(location: &str) -> Option<&str> {
    let path = match location.split_once("//") {
        Some(("" | "http:" | "https:", host_and_path)) => {
            host_and_path.get(host_and_path.find('/')?..)?
        }
        _ => location,
    };
    let has_dots = path.split('/').any(|segment| matches!(segment, "." | ".."));
    if path.starts_with('/') && !has_dots { Some(path) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_keeps_its_spelling() {
        let start = Target::from(Url::parse("https://a.test/v2/blob?ns=b").unwrap());
        for (location, expected) in [
            ("https://b.test:8/a'b?c='d'&e=%2f+|#f", "https://b.test:8/a'b?c='d'&e=%2f+|"),
            ("//b.test//a/%2e%2E/{b}^\\c?", "https://b.test//a/%2e%2E/{b}^\\c?"),
            ("https://b.test?a=/'", "https://b.test/?a=/'"),
            ("/a//b?c=http://d/../'", "https://a.test/a//b?c=http://d/../'"),
            ("../a/./b?'", "https://a.test/a/b?'"),
            ("/a/../b", "https://a.test/b"),
            ("?a='", "https://a.test/v2/blob?a='"),
            ("/a b/é?c=\"<d> e\"", "https://a.test/a%20b/%C3%A9?c=%22%3Cd%3E%20e%22"),
        ] {
            assert_eq!(start.join(location).unwrap().uri(), expected);
        }
    }

    #[test]
    fn any_location_can_be_sent_and_goes_to_the_host_that_was_checked() {
        let start = Target::from(Url::parse("https://a.test/v2/").unwrap());
        for character in (0..=255).map(char::from) {
            for location in ["//b.test/aXb", "/a?bXc", "https://b.testX@c.test/", "X/b.test/"] {
                let location = location.replace('X', &character.to_string());
                let Some(target) = start.join(&location) else { continue };
                let uri: http::Uri = target.uri().parse().unwrap();
                assert_eq!(uri.host(), target.url.host_str(), "{location:?}");
            }
        }
    }
}
