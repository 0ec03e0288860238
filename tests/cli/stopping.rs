//! Signals and `--timeout`, while nobody reads the output.

use std::io::Read;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use crate::support::{Run, Scratch, unpacker};

/// It has begun to print more than a pipe holds.
fn blocked(bundle: &Scratch, flags: &[&str], stderr_too: bool) -> (Child, impl Read + use<>) {
    let filler = format!("{}# {}\n", bundle.read(Scratch::DEMO_CSV), "x".repeat(300_000));
    bundle.write(Scratch::DEMO_CSV, filler).write("log", "");
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut command = unpacker();
    command.args(["unpack", "--encoding=plain", "-q"]).args(flags).arg(bundle.path());
    command.arg("--termination-log").arg(bundle.path().join("log"));
    command.stderr(if stderr_too { writer.try_clone().unwrap().into() } else { Stdio::piped() });
    let child = command.stdout(writer).spawn().unwrap();
    reader.read_exact(&mut [0]).unwrap();
    (child, reader)
}

/// One that goes on is a failure, and no reason to hang.
fn ended(child: Child) -> Output {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    receiver.recv_timeout(Duration::from_secs(120)).unwrap()
}

#[test]
fn a_signal_ends_a_run_whose_output_is_blocked() {
    for (signal, stderr_too) in [("TERM", false), ("INT", true)] {
        let bundle = Scratch::demo();
        let (child, _pager) = blocked(&bundle, &[], stderr_too);
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).run().exits(0);
        let (end, cause) = (ended(child), format!("stopped by SIG{signal}"));
        assert_eq!(end.status.code(), Some(75));
        assert!(stderr_too || String::from_utf8_lossy(&end.stderr).contains(&cause));
        assert!(bundle.read("log").contains(&cause));
    }
}

#[test]
fn so_does_the_timeout() {
    let bundle = Scratch::demo();
    let (child, _pager) = blocked(&bundle, &["--timeout=2s"], false);
    let end = ended(child);
    assert_eq!(end.status.code(), Some(75));
    assert!(String::from_utf8_lossy(&end.stderr).contains("not finished within 2s"));
}
