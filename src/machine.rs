//! Reads what this machine provides: the user, the home folder, and files of settings.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::{Error, ErrorKind, Result};
use crate::text::{decoded, in_mib, printable};

/// The limit for a file of settings. A ConfigMap cannot bring a larger file into a pod.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Text that occurs in JSON, PEM, YAML or TOML, even on one line, and not in the name of a file.
const MARKS_OF_CONTENT: [&str; 7] = ["\n", "{\"", "\":", "-----BEGIN", ": ", "apiVersion:", " = "];
/// By chance, about one name in a million starts with this many characters that decode to text.
const BASE64_SAMPLE_BYTES: usize = 16;

/// Whether this is a static build with glibc. glibc looks hosts and users up through the machine's
/// name-service modules (NSS), and loads them even into a static program. Those modules were built
/// for another libc than ours, and can crash the program.
pub const AVOIDS_NSS: bool = cfg!(all(target_env = "gnu", target_feature = "crt-static"));

pub fn user_id() -> Option<u32> {
    Some(std::fs::metadata("/proc/self").ok()?.uid())
}

pub fn home_dir() -> Option<PathBuf> {
    if !AVOIDS_NSS {
        return std::env::home_dir();
    }
    if let Some(home) = std::env::var_os("HOME")
        && !home.is_empty()
    {
        return Some(home.into());
    }
    let passwd = std::fs::read_to_string("/etc/passwd").ok()?;
    home_in(&passwd, user_id()?)
}

fn home_in(passwd: &str, user: u32) -> Option<PathBuf> {
    for line in passwd.lines() {
        let fields: Vec<_> = line.split(':').collect();
        if let [_name, _password, id, _group, _comment, home, ..] = fields[..]
            && id.parse() == Ok(user)
        {
            return Some(home.into());
        }
    }
    None
}

/// Whether a setting that wants a path was given a file's content, plain or in base64.
pub fn is_content(value: impl AsRef<Path>) -> bool {
    let text = value.as_ref().to_string_lossy();
    let text = text.trim_start_matches([' ', '"', '\'']);
    let looks_like_content = text.starts_with('{')
        || text.starts_with("[[")
        || MARKS_OF_CONTENT.iter().any(|mark| text.contains(mark))
        || starts_with_base64_of_text(text);
    looks_like_content && !value.as_ref().exists()
}

fn starts_with_base64_of_text(text: &str) -> bool {
    let Some(sample) = text.get(..BASE64_SAMPLE_BYTES) else {
        return false;
    };
    let Ok(bytes) = BASE64_STANDARD.decode(sample) else {
        return false;
    };
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Fails if `setting`, which wants a path, was given a file's content.
pub fn refuse_content(setting: &str, value: impl AsRef<Path>) -> Result<()> {
    if is_content(value) { Err(content_in(setting)) } else { Ok(()) }
}

/// The error for a setting that holds a file's content instead of a path. It does not quote the
/// value, which may be a secret on its way to a CI log.
pub fn content_in(setting: &str) -> Error {
    ErrorKind::Usage
        .because(format!(
            "cannot use {setting}: it is a file's content, and not the path of a file"
        ))
        .help("save the content to a file, and give that file's path")
}

/// The path in an environment variable. An empty variable counts as unset.
pub fn path_variable(name: &str) -> Result<Option<PathBuf>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    refuse_content(name, &value)?;
    Ok(Some(value.into()))
}

/// Formats a setting's path for a message. A pasted token or password cannot be recognised, so a
/// value that names no file is shown only if it is clearly a path.
pub fn shown(path: &Path) -> String {
    if is_clearly_a_path(path) || path.exists() {
        printable(&path.to_string_lossy()).into()
    } else {
        "(a value that may be a secret)".into()
    }
}

fn is_clearly_a_path(path: &Path) -> bool {
    let text = path.to_string_lossy();
    if text.starts_with(['/', '.', '~']) || is_lowercase_name(&text) {
        return true;
    }
    let Some(extension) = path.extension().and_then(|extension| extension.to_str()) else {
        return false;
    };
    (1..=5).contains(&extension.len()) && is_lowercase_name(extension) && !text.contains(':')
}

fn is_lowercase_name(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_lowercase() || "-_./".contains(character))
}

/// Reads a small file of settings, which may be a pipe. The error is the reason, without the path.
pub fn read_text(path: &Path) -> Result<String, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    let mut bytes = Vec::new();
    file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(format!("it is past the limit of {}", in_mib(MAX_TEXT_BYTES)));
    }
    Ok(decoded(&bytes)?.into_owned())
}

/// Makes a path absolute. If the path exists, its symbolic links are resolved too.
pub fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

/// The entries of a folder, sorted by name. A folder that cannot be read counts as empty.
pub fn entries_in(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut paths: Vec<_> = entries.filter_map(Result::ok).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The files in a folder that have one of `extensions`, sorted by name.
pub fn files_in(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let mut paths = entries_in(folder);
    paths.retain(|path| {
        let extension = path.extension().and_then(|extension| extension.to_str());
        path.is_file() && extension.is_some_and(|extension| extensions.contains(&extension))
    });
    paths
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
