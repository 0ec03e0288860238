//! The `bundle-unpacker` program.

fn main() -> std::process::ExitCode {
    bundle_unpacker::run(std::env::args_os())
}
