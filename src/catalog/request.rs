//! What a user asks a catalog for: `NAME[/CHANNEL][@VERSION]`.

use std::fmt::{self, Display};
use std::str::FromStr;

use semver::Version;

use crate::error::{Error, ErrorKind, Result};
use crate::olm::Range;
use crate::text::printable;

/// No name in a catalog is nearly so long. A name that is not found is compared with all the
/// others, which takes longer the longer it is.
const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub package: String,
    pub channel: Option<String>,
    pub versions: Option<Versions>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Versions {
    Exactly(Version),
    Within(Range),
}

impl Request {
    pub const PREFIX: &str = "package:";

    /// Parses a version. People write a `v` in front of it, as the names of bundles do.
    pub fn version(text: &str) -> Option<Version> {
        text.trim().trim_start_matches('v').parse().ok()
    }
}

/// The prefix `package:` may be left out.
impl FromStr for Request {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let not_a_package = |why: &str| {
            ErrorKind::Usage
                .because(format!("\"{:.200}\" is not a package: {why}", printable(text)))
        };
        let rest = text.strip_prefix(Self::PREFIX).unwrap_or(text);
        let (rest, versions) = match rest.rsplit_once('@') {
            Some((rest, versions)) => (rest, Some(versions)),
            None => (rest, None),
        };
        let (package, channel) = match rest.split_once('/') {
            Some((package, channel)) => (package, Some(channel)),
            None => (rest, None),
        };
        if package.is_empty() || channel == Some("") || text.len() > MAX_BYTES {
            return Err(not_a_package("its form is package:NAME[/CHANNEL][@VERSION]"));
        }
        let mut request =
            Self { package: package.into(), channel: channel.map(Into::into), versions: None };
        if let Some(versions) = versions {
            let Some(versions) = Versions::parse(versions) else {
                let why = "what follows its @ is neither a version nor a range";
                let help =
                    "write 1.2.3, 1.2.x or '>=1.2.0 <2.0.0', with three numbers in each version";
                return Err(not_a_package(why).help(help));
            };
            request.versions = Some(versions);
        }
        Ok(request)
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::PREFIX, self.package)?;
        if let Some(channel) = &self.channel {
            write!(f, "/{channel}")?;
        }
        if let Some(versions) = &self.versions {
            write!(f, "@{versions}")?;
        }
        Ok(())
    }
}

impl Versions {
    fn parse(text: &str) -> Option<Self> {
        if let Some(version) = Request::version(text) {
            return Some(Self::Exactly(version));
        }
        // OLM reads `1.x.x` as `1.0.x`, which nobody who types it means.
        Range::parse(&text.replace(".x.x", ".x")).map(Self::Within)
    }

    /// A version that is asked for without build metadata stands for all its builds.
    pub fn admit(&self, version: &Version) -> bool {
        match self {
            Self::Exactly(wanted) if wanted.build.is_empty() => {
                wanted.cmp_precedence(version).is_eq()
            }
            Self::Exactly(wanted) => wanted == version,
            Self::Within(range) => range.contains(version),
        }
    }
}

impl Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(version) => version.fmt(f),
            Self::Within(range) => range.fmt(f),
        }
    }
}
