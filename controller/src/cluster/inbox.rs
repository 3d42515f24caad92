//! Where watches leave their news for a task.

use std::sync::Arc;

use hrr_objects::Target;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::{Notice, Subscription, View, Watches};

/// What watches have seen since a task last looked. Later news of a thing should replace earlier news, so that an
/// inbox stays as small as what is watched. Clones share their news.
pub struct Inbox<T> {
    news: Arc<Mutex<T>>,
    waker: Arc<Notify>,
    watches: Arc<Watches>,
}

impl<T> Clone for Inbox<T> {
    fn clone(&self) -> Self {
        Self { news: self.news.clone(), waker: self.waker.clone(), watches: self.watches.clone() }
    }
}

impl<T: Default + Send + 'static> Inbox<T> {
    /// An empty inbox, which notifies `waker` of any news.
    pub fn new(watches: &Arc<Watches>, waker: &Arc<Notify>) -> Self {
        Self { news: Arc::default(), waker: waker.clone(), watches: watches.clone() }
    }

    /// Has `write` note every later change of the target. An empty namespace or name matches any.
    pub async fn subscribe(
        &self,
        target: &Target,
        view: View,
        write: impl Fn(&mut T, Notice<'_>) + Send + Sync + 'static,
    ) -> Subscription {
        let inbox = self.clone();
        let sink = Arc::new(move |notice: Notice<'_>| inbox.post(|news| write(news, notice)));
        self.watches.subscribe(target, view, sink).await
    }

    /// Leaves news, and wakes the task.
    pub fn post(&self, write: impl FnOnce(&mut T)) {
        write(&mut self.open());
        self.waker.notify_one();
    }

    /// The news. Watches wait for as long as this is held.
    pub fn open(&self) -> MutexGuard<'_, T> {
        self.news.lock()
    }
}
