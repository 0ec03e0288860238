//! What this machine has: its user, their home, and folders of settings.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::text::{decoded, in_mib};

/// What a ConfigMap can bring into a pod.
const MAX_TEXT_BYTES: u64 = 1 << 20;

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
    fn the_home_is_that_of_the_user_and_not_of_the_group() {
        let passwd = "# a comment\nb:x:1:7::/b:/bin/sh\nc:x:7:1:C,,:/home/c:/bin/sh\n";
        assert_eq!([home_in(passwd, 7), home_in(passwd, 2)], [Some("/home/c".into()), None]);
    }
}
