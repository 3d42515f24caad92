//! Tasks that do not outlive their owner.

use futures::FutureExt;

/// A task, which ends when this is dropped.
pub type Task = futures::future::RemoteHandle<()>;

/// Runs `work` in the background.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    let (remote, handle) = work.remote_handle();
    tokio::spawn(remote);
    handle
}
