//! The `bundle-unpacker` program.

use std::process::{ExitCode, exit};

fn main() -> ExitCode {
    // A release build does not unwind. A fault in it still ends as "unforeseen", and not by a
    // signal.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |fault| {
        report(fault);
        exit(1);
    }));
    bundle_unpacker::run(std::env::args_os())
}
