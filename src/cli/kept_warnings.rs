//! Keeps the warnings that were logged anywhere in the program, for the termination message.

use std::sync::Mutex;

/// More than this would not fit a termination message.
const MAX_WARNINGS: usize = 100;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn add(message: &str) {
    if let Ok(mut warnings) = WARNINGS.lock()
        && warnings.len() < MAX_WARNINGS
        && !warnings.iter().any(|kept| kept == message)
    {
        warnings.push(message.to_owned());
    }
}

pub fn take() -> Vec<String> {
    WARNINGS.lock().map(|mut warnings| std::mem::take(&mut *warnings)).unwrap_or_default()
}
