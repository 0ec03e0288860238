//! The record of what we have written into a directory. It is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::text::decoded;

/// It has no extension, so that no tool takes it for a manifest.
pub const FILE_NAME: &str = ".bundle-unpacker-record";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// The keys are paths within the directory.
    pub files: BTreeMap<String, Entry>,
    /// What `render` has made the files of. The keys are those of [`Entry::needed_by`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, RecordedSource>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedSource {
    pub package: String,
    /// The name of the CSV.
    pub name: String,
    /// As the user or the catalog named it. A path is not recorded, since it differs between machines.
    pub image: Option<String>,
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// `None` for a file that seems to be ours, but was written with no record.
    pub sha256: Option<String>,
    /// The packages that need this file. It is empty for a file that is kept although none does.
    pub needed_by: BTreeSet<String>,
}

impl Default for Record {
    fn default() -> Self {
        Self { version: VERSION, files: BTreeMap::new(), sources: BTreeMap::new() }
    }
}

impl Record {
    pub fn parse(content: &[u8]) -> Result<Self, String> {
        let record: Self =
            serde_json::from_str(&decoded(content)?).map_err(|error| error.to_string())?;
        if record.version != VERSION {
            return Err(format!("its version is {}, and this release knows 1", record.version));
        }
        // The record may have come with a checkout, so it must not make us remove `.git` or the
        // like.
        let is_stray =
            |path: &&String| path.starts_with(['.', '/']) || path.matches('/').count() > 1;
        if let Some(path) = record.files.keys().find(is_stray) {
            return Err(format!("it names {path}, where no file is ever written"));
        }
        Ok(record)
    }

    pub fn to_text(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

/// Ignores line ends and the encoding, because Git and editors change those without being asked.
pub fn hash(content: &[u8]) -> String {
    let mut hash = Context::new(&SHA256);
    match decoded(content) {
        Ok(text) => {
            for line in text.lines() {
                hash.update(line.as_bytes());
                hash.update(b"\n");
            }
        }
        Err(_) => hash.update(content),
    }
    hex::encode(hash.finish())
}
