//! Turns a command line for opm into one that clap can parse, or hands it to the real opm.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::go_flags;

const EXTRACT: [&str; 3] = ["alpha", "bundle", "extract"];
/// The flags of `extract` that take the next word as their value.
const FLAGS_WITH_VALUES: [&str; 10] = [
    "-c",
    "--configmapname",
    "-k",
    "--kubeconfig",
    "-l",
    "--datalimit",
    "-m",
    "--manifestsdir",
    "-n",
    "--namespace",
];
/// The real opm, in an image that has it.
const UPSTREAM: &str = "opm.upstream";

/// Moves the flags of `alpha bundle extract` behind those three words. If the program was called as
/// `opm` for another command, this becomes the real opm and does not return.
pub fn normalize(typed: Vec<OsString>) -> Result<Vec<OsString>, clap::Error> {
    let Some((program, arguments)) = typed.split_first() else { return Ok(typed) };
    let Some(flags) = flags_of_extract(arguments) else {
        if Path::new(program).file_name().is_some_and(|name| name == "opm") {
            return Err(exec_upstream(program.as_ref(), arguments));
        }
        return Ok(typed);
    };
    let is_debug = flags.iter().rev().find_map(debug_setting) == Some(true);

    let mut normalized = vec![program.clone()];
    normalized.extend(EXTRACT.map(OsString::from));
    normalized.extend(flags);
    // The log is set up before any command sees its own flags.
    if is_debug {
        normalized.push("--verbose".into());
    }
    Ok(normalized)
}

/// The arguments without the command's three words, between which opm allows flags. Gives `None`
/// for another command.
fn flags_of_extract(arguments: &[OsString]) -> Option<Vec<OsString>> {
    let mut flags = Vec::new();
    let mut arguments = arguments.iter();
    for word in EXTRACT {
        loop {
            let argument = arguments.next()?;
            if argument == word {
                break;
            }
            let flag = argument.to_str().filter(|flag| flag.starts_with('-'))?;
            flags.push(argument.clone());
            if FLAGS_WITH_VALUES.contains(&flag) {
                flags.push(arguments.next()?.clone());
            }
        }
    }
    flags.extend(arguments.cloned());
    Some(flags)
}

fn debug_setting(flag: &OsString) -> Option<bool> {
    match flag.to_str()?.strip_prefix("--debug")? {
        "" => Some(true),
        value => go_flags::boolean(value.strip_prefix('=')?).ok(),
    }
}

/// Returns only if the real opm cannot be run.
fn exec_upstream(program: &Path, arguments: &[OsString]) -> clap::Error {
    let message = match find_upstream(program) {
        Some(upstream) => {
            let error = Command::new(&upstream).arg0(program).args(arguments).exec();
            format!("cannot run {}: {error}\n", upstream.display())
        }
        None => "this small image of bundle-unpacker has only `opm alpha bundle extract`\n\
                 help: for `opm serve` and the rest, use the image built with --target with-opm\n"
            .into(),
    };
    clap::Error::raw(clap::error::ErrorKind::InvalidSubcommand, message)
}

/// `opm` may be a link to this program. The real opm may lie beside either end of that link.
fn find_upstream(program: &Path) -> Option<PathBuf> {
    let beside = |place: PathBuf| {
        let upstream = place.with_file_name(UPSTREAM);
        upstream.exists().then_some(upstream)
    };
    locate(program).and_then(beside).or_else(|| beside(env::current_exe().ok()?))
}

/// The file that a shell runs for `program`.
fn locate(program: &Path) -> Option<PathBuf> {
    if program.parent().is_some_and(|folder| !folder.as_os_str().is_empty()) {
        return Some(program.to_owned());
    }
    let search_path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&search_path).map(|folder| folder.join(program)).find(|path| path.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_debug_flag_decides() {
        let words = |line: &str| line.split(' ').map(Into::into).collect();
        let rewritten = |line| normalize(words(line)).unwrap().join(" ".as_ref());
        let moved = rewritten("opm --debug alpha bundle extract");
        assert_eq!(moved, "opm alpha bundle extract --debug --verbose");
        let undone = "opm alpha bundle extract --debug --debug=0";
        assert_eq!(rewritten(undone), undone);
    }
}
