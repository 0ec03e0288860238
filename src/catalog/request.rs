//! What a user asks a catalog for: `NAME[/CHANNEL][@VERSION]`.

use std::fmt::{self, Display};
use std::str::FromStr;

use semver::Version;

use crate::error::{Error, ErrorKind, Result};
use crate::olm::Range;
use crate::text::printable;

/// No name in a catalog comes near it, and a slip is compared with each of them.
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

    /// People write a `v` in front, as the names of bundles have it.
    pub fn version(text: &str) -> Option<Version> {
        text.trim().trim_start_matches('v').parse().ok()
    }
}

/// With or without the prefix.
impl FromStr for Request {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = |why: &str| {
            ErrorKind::Usage
                .because(format!("\"{:.200}\" is not a package: {why}", printable(text)))
        };
        let rest = text.strip_prefix(Self::PREFIX).unwrap_or(text);
        let (rest, versions) = rest.rsplit_once('@').map_or((rest, None), |(a, b)| (a, Some(b)));
        let (package, channel) = rest.split_once('/').map_or((rest, None), |(a, b)| (a, Some(b)));
        if package.is_empty() || channel == Some("") || text.len() > MAX_BYTES {
            return Err(wrong("its form is package:NAME[/CHANNEL][@VERSION]"));
        }
        let parse = |text: &str| {
            let exact = Self::version(text).map(Versions::Exactly);
            // OLM reads `1.x.x` as `1.0.x`, which nobody who types it means.
            let range = || Range::parse(&text.replace(".x.x", ".x")).map(Versions::Within);
            exact.or_else(range).ok_or_else(|| {
                wrong("what follows its @ is neither a version nor a range").help(
                    "write 1.2.3, 1.2.x or '>=1.2.0 <2.0.0', with three numbers in each version",
                )
            })
        };
        let versions = versions.map(parse).transpose()?;
        Ok(Self { package: package.into(), channel: channel.map(Into::into), versions })
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::PREFIX, self.package)?;
        self.channel.iter().try_for_each(|channel| write!(f, "/{channel}"))?;
        self.versions.iter().try_for_each(|versions| write!(f, "@{versions}"))
    }
}

impl Versions {
    /// One that is asked for without build metadata stands for all its builds.
    pub fn admit(&self, version: &Version) -> bool {
        match self {
            Self::Exactly(it) if it.build.is_empty() => it.cmp_precedence(version).is_eq(),
            Self::Exactly(it) => it == version,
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
