//! Progress bars. They appear on a terminal only, and only once the work has taken a moment.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A bar appears after this long. For quicker work it would only flicker.
const DELAY: Duration = Duration::from_millis(300);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A bar that clears itself when dropped.
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    shown: std::sync::Once,
}

impl Progress {
    /// Gives a function to call with the size of each piece of a download.
    pub fn download_callback(label: &str, total: u64) -> Box<dyn Fn(u64) + Send> {
        let bar = Self::new(label, total, "{msg} [{bar:30}] {bytes}/{total_bytes} {bytes_per_sec}");
        Box::new(move |bytes| bar.advance(bytes))
    }

    pub fn of_items(label: &str, total: u64) -> Self {
        Self::new(label, total, "{msg} [{bar:30}] {pos}/{len}")
    }

    fn new(label: &str, total: u64, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style.progress_chars("=> "))
            .with_message(crate::text::printable(label).into_owned());
        Self { bar, started: Instant::now(), shown: std::sync::Once::new() }
    }

    pub fn advance(&self, amount: u64) {
        if self.started.elapsed() >= DELAY {
            self.shown.call_once(|| drop(BARS.add(self.bar.clone())));
        }
        self.bar.inc(amount);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Lets `print` write to `stream` without tearing a bar. A write to a pipe takes no lock, because
/// it may block for ever.
pub fn suspended<T>(stream: impl IsTerminal, print: impl FnOnce() -> T) -> T {
    if stream.is_terminal() { BARS.suspend(print) } else { print() }
}

/// Turns the bars off, as for a log format that they would corrupt.
pub fn hide() {
    BARS.set_draw_target(ProgressDrawTarget::hidden());
}
