//! Shares passes and renders fairly between namespaces.
//!
//! A namespace holds only a share of all permits, and only one of its tasks queues for a permit at a time. So the
//! namespaces are served in rotation, and a flood in one does not delay another.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::reconcile::identity::DefaultBinding;

/// A namespace may hold one in so many of the permits for passes.
const SHARES: usize = 4;
/// A runaway template takes a core and much memory until its budget ends.
const RENDERS: usize = 6;
const RENDERS_PER_TENANT: usize = 2;

/// The namespaces that have resources.
pub struct Tenants {
    passes: Arc<Semaphore>,
    renders: Arc<Semaphore>,
    passes_per_tenant: usize,
    tenants: Mutex<HashMap<String, Weak<Tenant>>>,
}

/// What the tasks of one namespace share.
pub struct Tenant {
    pub passes: FairQueue,
    pub renders: FairQueue,
    pub binding: DefaultBinding,
}

/// One namespace's queue for permits that all namespaces draw on.
pub struct FairQueue {
    all: Arc<Semaphore>,
    own: Arc<Semaphore>,
    front: tokio::sync::Mutex<()>,
}

/// It is given back when it is dropped.
pub struct Permit(
    #[expect(dead_code, reason = "held, never read")] [Option<OwnedSemaphorePermit>; 2],
);

impl Tenants {
    pub fn new(concurrency: usize) -> Self {
        Self {
            passes: Arc::new(Semaphore::new(concurrency.max(1))),
            renders: Arc::new(Semaphore::new(RENDERS)),
            passes_per_tenant: concurrency.div_ceil(SHARES).max(1),
            tenants: Mutex::default(),
        }
    }

    pub fn of(&self, namespace: &str) -> Arc<Tenant> {
        let mut tenants = self.tenants.lock();
        if let Some(tenant) = tenants.get(namespace).and_then(Weak::upgrade) {
            return tenant;
        }
        let queue = |all: &Arc<Semaphore>, own| FairQueue {
            all: all.clone(),
            own: Arc::new(Semaphore::new(own)),
            front: <_>::default(),
        };
        let tenant = Arc::new(Tenant {
            passes: queue(&self.passes, self.passes_per_tenant),
            renders: queue(&self.renders, RENDERS_PER_TENANT),
            binding: DefaultBinding::default(),
        });
        if tenants.len() == tenants.capacity() {
            tenants.retain(|_, tenant| tenant.strong_count() > 0);
        }
        tenants.insert(namespace.into(), Arc::downgrade(&tenant));
        tenant
    }
}

impl FairQueue {
    pub async fn acquire(&self) -> Permit {
        // Acquiring fails only on a closed semaphore, and these are never closed.
        let own = self.own.clone().acquire_owned().await.ok();
        let _at_the_front = self.front.lock().await;
        Permit([own, self.all.clone().acquire_owned().await.ok()])
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flooding_namespace_leaves_permits_for_others() {
        let tenants = Tenants::new(8);
        let (flood, other) = (tenants.of("flood"), tenants.of("other"));
        let held: Vec<_> = (0..100).filter_map(|_| flood.passes.acquire().now_or_never()).collect();
        assert_eq!(held.len(), 2);
        assert!(other.passes.acquire().now_or_never().is_some());
    }
}
