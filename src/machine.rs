//! What this machine has: its user, their home, and folders of settings.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::{Error, ErrorKind, Result};
use crate::text::{decoded, in_mib, printable};

/// What a ConfigMap can bring into a pod.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// What JSON, PEM, YAML and TOML hold even on one line, and the name of a file does not.
const MARKS_OF_CONTENT: [&str; 7] = ["\n", "{\"", "\":", "-----BEGIN", ": ", "apiVersion:", " = "];
/// By chance, about one name in a million starts with this many characters that decode to text.
const BASE64_SAMPLE_BYTES: usize = 16;

/// glibc looks hosts and users up through the machine's name-service modules, and loads them even
/// into a static program. They were built for another libc than ours, and crash it.
pub const AVOIDS_NSS: bool = cfg!(all(target_env = "gnu", target_feature = "crt-static"));

pub fn user_id() -> Option<u32> {
    Some(std::fs::metadata("/proc/self").ok()?.uid())
}

pub fn home_dir() -> Option<PathBuf> {
    if !AVOIDS_NSS {
        return std::env::home_dir();
    }
    let listed = || home_in(&std::fs::read_to_string("/etc/passwd").ok()?, user_id()?);
    std::env::var_os("HOME").filter(|home| !home.is_empty()).map(PathBuf::from).or_else(listed)
}

fn home_in(passwd: &str, user: u32) -> Option<PathBuf> {
    passwd.lines().find_map(|line| match Vec::from_iter(line.split(':'))[..] {
        [_, _, id, _, _, home, ..] if id.parse() == Ok(user) => Some(home.into()),
        _ => None,
    })
}

/// Whether a setting that wants a path was given a file's content, plain or in base64.
pub fn is_content(value: impl AsRef<Path>) -> bool {
    let text = value.as_ref().to_string_lossy();
    let text = text.trim_start_matches([' ', '"', '\'']);
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let sample =
        text.get(..BASE64_SAMPLE_BYTES).and_then(|start| BASE64_STANDARD.decode(start).ok());
    let looks_like_content = text.starts_with('{')
        || text.starts_with("[[")
        || MARKS_OF_CONTENT.iter().any(|mark| text.contains(mark))
        || sample.is_some_and(|bytes| bytes.iter().all(is_text));
    looks_like_content && !value.as_ref().exists()
}

/// The error does not quote the value, which may be a secret on its way to a CI log.
pub fn refuse_content(setting: &str, value: impl AsRef<Path>) -> Result<()> {
    if is_content(value) { Err(content_in(setting)) } else { Ok(()) }
}

pub fn content_in(setting: &str) -> Error {
    ErrorKind::Usage
        .because(format!(
            "cannot use {setting}: it is a file's content, and not the path of a file"
        ))
        .help("save the content to a file, and give that file's path")
}

/// The path in a variable. An empty one counts as unset.
pub fn path_variable(name: &str) -> Result<Option<PathBuf>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    refuse_content(name, &value)?;
    Ok(Some(value.into()))
}

/// A setting's path for a message. A token or a password has no marks to know it by, so a value
/// that names no file is shown only if it is plainly a path.
pub fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_word = |word: &str| word.chars().all(|c| c.is_ascii_lowercase() || "-_./".contains(c));
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let is_plainly_a_path = text.starts_with(['/', '.', '~'])
        || is_word(&text)
        || (1..=5).contains(&extension.len()) && is_word(&extension) && !text.contains(':');
    if is_plainly_a_path || path.exists() {
        printable(&text).into()
    } else {
        "(a value that may be a secret)".into()
    }
}

/// A small file of settings, or a pipe. The error says why not.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_TEXT_BYTES {
        return Err(format!("it is past the limit of {}", in_mib(MAX_TEXT_BYTES)));
    }
    Ok(decoded(&bytes)?.into_owned())
}

/// With its links followed, if it exists.
pub fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

/// In order of name. A folder that cannot be read is empty.
pub fn entries_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn files_in(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let is_wanted = |path: &PathBuf| {
        path.is_file() && path.extension().is_some_and(|own| extensions.iter().any(|it| own == *it))
    };
    entries_in(folder).into_iter().filter(is_wanted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_path_is_not_taken_for_content() {
        for path in [
            "/home/runner/work/project/project/secrets/auth",
            "deployment/production/kubeconfig",
            "My Files/auth (1).json",
            "a/config:b/config:",
            "[::1]:5000/team/app:v1",
        ] {
            assert!(!is_content(path), "{path}");
        }
    }

    #[test]
    fn a_missing_file_is_named_only_if_its_name_is_plainly_one() {
        for path in ["/run/A1", "./A1", "missing", "ci/Auth2.json"] {
            assert_eq!(shown(path.as_ref()), path);
        }
        for secret in ["ghp_A1b2", "user:password", "H4sIAAAA/x+y=", "https://u:p@host/a.json"] {
            assert_ne!(shown(secret.as_ref()), secret);
        }
    }

    #[test]
    fn the_home_is_that_of_the_user_and_not_of_the_group() {
        let passwd = "# a comment\nb:x:1:7::/b:/bin/sh\nc:x:7:1:C,,:/home/c:/bin/sh\n";
        assert_eq!([home_in(passwd, 7), home_in(passwd, 2)], [Some("/home/c".into()), None]);
    }
}
