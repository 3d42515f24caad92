//! Waiting for a condition, with a deadline.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Calls `attempt` until it succeeds, and fails with its last error after `limit`. Pauses grow from 10 to 250 ms.
pub fn until<T>(limit: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < limit => {
                thread::sleep(
                    (start.elapsed() / 4)
                        .clamp(Duration::from_millis(10), Duration::from_millis(250)),
                );
            }
            outcome => return outcome.with_context(|| format!("gave up after {limit:?}")),
        }
    }
}
