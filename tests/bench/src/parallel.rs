//! The benchmark's own threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;

/// How many requests the benchmark itself makes at a time.
pub const WRITERS: usize = 8;

/// Does `work` for each index below `count`, on so many threads.
pub fn in_parallel(
    count: usize,
    threads: usize,
    work: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let worker = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|index| *index < count)
            .try_for_each(&work)
    };
    thread::scope(|scope| {
        (0..threads)
            .map(|_| scope.spawn(worker))
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(joined)
    })
}

pub fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
