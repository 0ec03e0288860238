//! Reads `WWW-Authenticate`, in which a registry says how to log in.
//!
//! Parsers that follow the RFC drop a whole challenge for one slip. containerd and containers/image
//! keep what comes before the slip, so registries get away with it, and we read as those two do.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;
use url::Url;

use super::parameters::{take_parameters, take_token};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer(TokenService),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenService {
    pub realm: Url,
    pub service: Option<String>,
    pub scopes: BTreeSet<String>,
    /// The registry blames the token that it was sent, and not the login behind it.
    pub blames_token: bool,
}

impl Challenge {
    /// The best challenge in `headers`. We prefer a token, for which the password is sent only
    /// once.
    pub fn among(headers: &HeaderMap) -> Option<Self> {
        let mut found = None;
        for value in headers.get_all(WWW_AUTHENTICATE) {
            let text = String::from_utf8_lossy(value.as_bytes());
            let mut rest = text.trim_start();
            while let Some(scheme) = take_token(&mut rest) {
                let parameters = take_parameters(&mut rest, ',');
                if scheme.eq_ignore_ascii_case("basic") {
                    found = Some(Self::Basic);
                } else if scheme.eq_ignore_ascii_case("bearer")
                    && let Some(service) = TokenService::of(parameters)
                {
                    return Some(Self::Bearer(service));
                }
                rest = rest.trim_start_matches([',', ' ', '\t']);
            }
        }
        found
    }
}

impl TokenService {
    fn of(mut parameters: BTreeMap<String, String>) -> Option<Self> {
        let scopes = parameters.remove("scope").unwrap_or_default();
        Some(Self {
            realm: parameters.get("realm")?.parse().ok()?,
            service: parameters.remove("service").filter(|service| !service.is_empty()),
            scopes: scopes.split_whitespace().map(Into::into).collect(),
            blames_token: parameters.get("error").is_some_and(|error| error == "invalid_token"),
        })
    }

    /// Takes over a later challenge, but keeps the earlier scopes, which are still needed. Returns
    /// whether the later one adds a scope.
    pub fn update(&mut self, mut later: Self) -> bool {
        let adds_scope = !later.scopes.is_subset(&self.scopes);
        later.scopes.append(&mut self.scopes);
        *self = later;
        adds_scope
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn among(values: &[&str]) -> Option<Challenge> {
        let header =
            |value: &&str| (WWW_AUTHENTICATE, HeaderValue::from_bytes(value.as_bytes()).unwrap());
        Challenge::among(&values.iter().map(header).collect())
    }

    fn bearer(service: Option<&str>, scopes: &[&str]) -> Option<Challenge> {
        Some(Challenge::Bearer(TokenService {
            realm: "https://a.test/".parse().unwrap(),
            service: service.map(Into::into),
            scopes: scopes.iter().map(ToString::to_string).collect(),
            blames_token: false,
        }))
    }

    #[test]
    fn a_token_is_preferred_in_any_order_and_spelling() {
        let expected = bearer(Some("b"), &["repository:c:pull,push"]);
        let offer = r#"bearer Scope="repository:c:pull,push", realm = "https://a.test",service=b"#;
        assert_eq!(among(&[r#"Basic realm="a""#, offer]), expected);
        assert_eq!(among(&[&format!(r#"Negotiate, Basic realm="a\", b", {offer}"#)]), expected);
        assert_eq!(among(&["Bearer", "BASIC"]), Some(Challenge::Basic));
        assert_eq!(among(&["Negotiate"]), None);
    }

    #[test]
    fn what_comes_before_a_slip_counts() {
        for rest in [r#"realm="a" service=host:5000"#, "realm=My Registry", "realm=\"é", "=", "a"]
        {
            assert_eq!(among(&[&format!("Basic {rest}")]), Some(Challenge::Basic), "{rest}");
        }
        for (rest, service) in [
            (",service=host:5000", Some("host")),
            (r#" service="host""#, None),
            (r#";service="host""#, None),
            (r#",scope="",,service="é","#, Some("é")),
            (r#",service="host"#, None),
        ] {
            let offer = format!(r#"Bearer realm="https://a.test"{rest}"#);
            assert_eq!(among(&[&offer]), bearer(service, &[]), "{offer}");
        }
    }
}
