//! The thread on which a render runs.

use std::cell::Cell;
use std::{panic, thread};

use crate::Error;

thread_local! {
    static HAS_RENDER_STACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on a thread whose stack no template can exhaust, and waits for it. On such a thread it just calls
/// `work`.
///
/// [`crate::render`] does this itself. A caller that also loads the chart in here saves the memory and start-up time of
/// a second thread's heap.
pub fn with_render_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    if HAS_RENDER_STACK.get() {
        return Ok(work());
    }
    thread::scope(|scope| {
        let builder = thread::Builder::new()
            .name("hrr-render".into())
            .stack_size(gotemplate::MACHINE_STACK_BYTES);
        let spawned = builder.spawn_scoped(scope, || {
            HAS_RENDER_STACK.set(true);
            work()
        });
        let thread = spawned.map_err(|cause| Error::NoThread(cause.to_string()))?;
        Ok(thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}
