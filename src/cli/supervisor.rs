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
use crate::reason::Reason;
use crate::retry::Deadline;

/// How long a command has to report after it is told to stop.
const GRACE: Duration = Duration::from_secs(1);
/// The command's thread gets as much stack as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Runs `command` on a thread of its own, and calls `report` exactly once with the outcome.
///
/// This thread watches for signals and the deadline. It can therefore end the program even when the
/// command is blocked outside its runtime.
pub fn supervise(
    deadline: Deadline,
    command: impl AsyncFnOnce(Rc<Console>) -> Result<()> + Send + 'static,
    report: impl FnOnce(&Console, Option<&Error>) + Send + 'static,
) -> Result<()> {
    let reporter = Reporter(Arc::new(Mutex::new(Some(Box::new(report)))));
    let result = block_on(async {
        let interruption = interruption(deadline).map_err(cannot_start)?;
        let mut worker = Worker::start(command, reporter.clone()).map_err(cannot_start)?;
        tokio::select! {
            result = &mut worker.result => result.unwrap_or_else(|_| Err(ended_without_result())),
            reason = interruption => worker.stop(reason, reporter.clone()).await,
        }
    });
    if let Err(error) = &result {
        reporter.report(&Console::default(), Some(error));
    }
    result
}

type Report = Box<dyn FnOnce(&Console, Option<&Error>) + Send>;

/// Only the first report is made, so that a later one cannot replace the real cause.
#[derive(Clone)]
struct Reporter(Arc<Mutex<Option<Report>>>);

impl Reporter {
    fn report(&self, console: &Console, failure: Option<&Error>) {
        let report = self.0.lock().ok().and_then(|mut report| report.take());
        if let Some(report) = report {
            report(console, failure);
        }
    }
}

/// The thread that runs the command.
struct Worker {
    stop: oneshot::Sender<Error>,
    result: oneshot::Receiver<Result<()>>,
}

impl Worker {
    fn start(
        command: impl AsyncFnOnce(Rc<Console>) -> Result<()> + Send + 'static,
        reporter: Reporter,
    ) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (send_result, result) = oneshot::channel();
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let console = Rc::<Console>::default();
            let result = block_on(async {
                tokio::select! {
                    result = command(console.clone()) => result,
                    Ok(reason) = stopped => Err(reason),
                }
            });
            reporter.report(&console, result.as_ref().err());
            let _ = send_result.send(result);
        })?;
        Ok(Self { stop, result })
    }

    async fn stop(self, mut reason: Error, reporter: Reporter) -> Result<()> {
        let _ = self.stop.send(reason.clone());
        if let Ok(Ok(result)) = timeout(GRACE, self.result).await {
            return result;
        }

        // The command is blocked, most likely in a write to a full pipe.
        if reason.help.is_some() {
            reason = reason.help("if nothing reads the output, as under a pager, pass --timeout 0");
        }
        // Standard error may be the same pipe, so the report may block too.
        let failure = reason.clone();
        let report = move || reporter.report(&Console::default(), Some(&failure));
        let _ = timeout(GRACE, spawn_blocking(report)).await;
        Err(reason)
    }
}

/// Waits for a signal or the deadline. The handlers are installed at once. As PID 1 of a container,
/// a program without them would ignore both signals.
fn interruption(deadline: Deadline) -> io::Result<impl Future<Output = Error>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stopped = |name| {
        ErrorKind::Temporary.because(format!("stopped by {name}")).reason(Reason::Interrupted)
    };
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
    // Blocking tasks that are still running after a signal must not hold up the exit.
    runtime.shutdown_background();
    result
}

fn cannot_start(error: io::Error) -> Error {
    ErrorKind::Unforeseen.because(format!("cannot start: {error}"))
}

fn ended_without_result() -> Error {
    ErrorKind::Unforeseen.because("the command ended without a result")
}
