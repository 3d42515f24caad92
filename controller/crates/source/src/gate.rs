//! Limits how much one tenant does at once, without making anyone else wait for it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A place in a gate, given back on drop. It is empty only if the semaphore was closed, which nothing does.
pub(crate) type Permit = Option<OwnedSemaphorePermit>;

/// One queue for each name, which exists while somebody is in it.
pub(crate) struct Gates {
    width: usize,
    open: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Gates {
    pub fn new(width: usize) -> Gates {
        Gates { width, open: Mutex::default() }
    }

    pub async fn enter(&self, name: &str) -> Permit {
        self.gate(name).acquire_owned().await.ok()
    }

    fn gate(&self, name: &str) -> Arc<Semaphore> {
        let mut open = self.open.lock();
        open.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            open.retain(|_, gate| gate.strong_count() > 0);
            let gate = Arc::new(Semaphore::new(self.width));
            open.insert(name.to_owned(), Arc::downgrade(&gate));
            gate
        })
    }
}
