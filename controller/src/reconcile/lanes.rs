//! Fair turns between namespaces.
//!
//! Each namespace has a lane. A lane holds only a share of all turns, and only one of its tasks queues for a turn at a
//! time, so the lanes are served in rotation and no flood in one delays another.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

/// A lane may hold this fraction of the turns.
const SHARES: usize = 4;
/// A runaway template takes a core and much memory until its budget ends.
const RENDERS: usize = 6;
const RENDERS_PER_LANE: usize = 2;

pub struct Lanes {
    passes: Arc<Semaphore>,
    renders: Arc<Semaphore>,
    passes_per_lane: usize,
    lanes: Mutex<HashMap<String, Weak<Lane>>>,
}

pub struct Lane {
    pub passes: Share,
    pub renders: Share,
    /// When the namespace's default identity was last checked.
    pub bound: tokio::sync::Mutex<Option<Instant>>,
}

/// A lane's part of something that all lanes use.
pub struct Share {
    all: Arc<Semaphore>,
    own: Arc<Semaphore>,
    door: tokio::sync::Mutex<()>,
}

/// Ends when it is dropped.
pub struct Turn(
    #[expect(dead_code, reason = "held, never read")] [Option<OwnedSemaphorePermit>; 2],
);

impl Lanes {
    pub fn new(concurrency: usize) -> Self {
        Self {
            passes: Arc::new(Semaphore::new(concurrency.max(1))),
            renders: Arc::new(Semaphore::new(RENDERS)),
            passes_per_lane: concurrency.div_ceil(SHARES).max(1),
            lanes: Mutex::default(),
        }
    }

    pub fn of(&self, namespace: &str) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes.get(namespace).and_then(Weak::upgrade) {
            return lane;
        }
        let share = |all: &Arc<Semaphore>, own| Share {
            all: all.clone(),
            own: Arc::new(Semaphore::new(own)),
            door: <_>::default(),
        };
        let lane = Arc::new(Lane {
            passes: share(&self.passes, self.passes_per_lane),
            renders: share(&self.renders, RENDERS_PER_LANE),
            bound: <_>::default(),
        });
        if lanes.len() == lanes.capacity() {
            lanes.retain(|_, lane| lane.strong_count() > 0);
        }
        lanes.insert(namespace.into(), Arc::downgrade(&lane));
        lane
    }
}

impl Share {
    pub async fn turn(&self) -> Turn {
        // Acquiring fails only on a closed semaphore, and these are never closed.
        let own = self.own.clone().acquire_owned().await.ok();
        let _queueing = self.door.lock().await;
        Turn([own, self.all.clone().acquire_owned().await.ok()])
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flooding_namespace_leaves_turns_for_others() {
        let lanes = Lanes::new(8);
        let (flood, other) = (lanes.of("flood"), lanes.of("other"));
        let held: Vec<_> = (0..100).filter_map(|_| flood.passes.turn().now_or_never()).collect();
        assert_eq!(held.len(), 2);
        assert!(other.passes.turn().now_or_never().is_some());
    }
}
