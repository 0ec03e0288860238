//! The help of `--allow` in the commands that only resolve dependencies.

/// The flag's help in a command that reports no findings of its own.
pub fn for_resolving(allow: clap::Arg) -> clap::Arg {
    allow.help("With cel-constraint, take the CEL rules among the requirements as met")
}
