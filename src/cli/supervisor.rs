//! Ends a command on a signal or at the deadline, even one that is stuck in a write to a full pipe.

use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::console::Console;
use crate::error::{Error, ErrorKind, Result};
use crate::retry::Deadline;

/// How long a command that is told to stop has to say its last words.
const GRACE: Duration = Duration::from_secs(1);
/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Runs `command` on a thread of its own, and then `report`, with all that its console remembers.
/// If that thread does not end when told to, `report` is called here with the reason.
pub fn supervise(
    deadline: Deadline,
    command: impl AsyncFnOnce(Rc<Console>) -> Result<()> + Send + 'static,
    report: impl FnOnce(&Console, Option<&Error>) + Send + 'static,
) -> Result<()> {
    let ((stop, stopped), (end, mut ended)) = (oneshot::channel(), oneshot::channel());
    // Whoever comes first reports, so that no later word replaces the real cause.
    let report = Arc::new(Mutex::new(Some(report)));
    let report = move |console: &Console, failure: Option<&Error>| {
        let first = report.lock().ok().and_then(|mut report| report.take());
        first.into_iter().for_each(|report| report(console, failure));
    };
    let (report_there, report_last) = (report.clone(), report.clone());
    let work = move || {
        let console = Rc::<Console>::default();
        let result = block_on(async {
            tokio::select! {
                result = command(console.clone()) => result,
                Ok(why) = stopped => Err(why),
            }
        });
        report_there(&console, result.as_ref().err());
        let _ = end.send(result);
    };
    block_on(async {
        let started = interruption(deadline).and_then(|interruption| {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(|_| interruption)
        });
        let why = match started {
            Ok(interruption) => tokio::select! {
                result = &mut ended => return result.unwrap_or_else(|_| Err(fault())),
                why = interruption => why,
            },
            Err(error) => cannot_start(error),
        };
        let _ = stop.send(why.clone());
        if let Ok(Ok(result)) = timeout(GRACE, ended).await {
            return result;
        }
        let blocked = "if nothing reads the output, as under a pager, pass --timeout 0";
        let why = Error { help: why.help.map(|_| blocked.into()), ..why };
        // Standard error may be the same full pipe.
        let said = why.clone();
        let _ =
            timeout(GRACE, spawn_blocking(move || report(&Console::default(), Some(&said)))).await;
        Err(why)
    })
    .inspect_err(|error| report_last(&Console::default(), Some(error)))
}

/// The handlers are in place when this returns. As PID 1 of a container, a program without them
/// would ignore both signals.
fn interruption(deadline: Deadline) -> io::Result<impl Future<Output = Error>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stopped = |name| ErrorKind::Temporary.because(format!("stopped by {name}"));
    Ok(async move {
        tokio::select! {
            () = deadline.overdue() => deadline.exceeded("the run"),
            _ = terminate.recv() => stopped("SIGTERM"),
            _ = interrupt.recv() => stopped("SIGINT"),
        }
    })
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
    let result = runtime.block_on(work);
    // Workers that a signal or the deadline overtook must not hold up the exit.
    runtime.shutdown_background();
    result
}

fn cannot_start(error: io::Error) -> Error {
    ErrorKind::Unforeseen.because(format!("cannot start: {error}"))
}

fn fault() -> Error {
    ErrorKind::Unforeseen.because("the command ended without a result")
}
