//! A cache bounded in bytes that loads each key once at a time and paces the loads that fail.
//!
//! A load runs as its own task, so it neither ends with the caller that started it nor depends on that caller being
//! polled.

mod entry;
mod store;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Error;
pub(crate) use entry::Freshness;
use entry::{Decision, Flight, Held, Value, pause_for};
pub(crate) use store::Key;
use store::Store;

/// Something that can be cached.
pub(crate) trait Weigh: Any + Send + Sync {
    /// About the bytes that it occupies.
    fn weight(&self) -> usize;
}

impl Weigh for Vec<u8> {
    fn weight(&self) -> usize {
        self.capacity()
    }
}

/// The result of a load.
pub(crate) struct Loaded<V> {
    pub value: Arc<V>,
    /// Whether loading it again could give something else.
    pub expires: bool,
}

impl<V> Loaded<V> {
    pub fn expiring(value: impl Into<Arc<V>>) -> Loaded<V> {
        Loaded { value: value.into(), expires: true }
    }

    pub fn immutable(value: impl Into<Arc<V>>) -> Loaded<V> {
        Loaded { value: value.into(), expires: false }
    }
}

#[derive(Clone)]
pub(crate) struct Cache {
    store: Arc<Mutex<Store>>,
}

impl Cache {
    pub fn new(capacity: u64) -> Cache {
        Cache { store: Arc::new(Mutex::new(Store::new(capacity))) }
    }

    /// The last value loaded, however old.
    pub fn peek<V: Weigh>(&self, key: &Key) -> Option<Arc<V>> {
        self.store.lock().touch(key, Instant::now())?.held.as_ref()?.value.clone().downcast().ok()
    }

    /// The cached value if it is fresh enough, or else the result of `load`, which is handed the previous value.
    ///
    /// `admit` is awaited before a load starts, and its result is held until the load ends. Nobody can join a load
    /// that is still waiting to be admitted, so one tenant's queue never becomes another's.
    pub async fn get<V, Admit, Load>(
        &self,
        key: Key,
        freshness: Freshness,
        admit: impl Fn() -> Admit,
        load: impl FnOnce(Option<Arc<V>>) -> Load,
    ) -> Result<Arc<V>, Error>
    where
        V: Weigh,
        Admit: Future<Output: Send + 'static>,
        Load: Future<Output = Result<Loaded<V>, Error>> + Send + 'static,
    {
        let mut permit = None;
        let flight = loop {
            let step = {
                let mut store = self.store.lock();
                let now = Instant::now();
                let step = store
                    .touch(&key, now)
                    .map_or(Decision::Load, |entry| entry.decide(freshness, now));
                match (step, permit.take()) {
                    (Decision::Load, Some(permit)) => {
                        break self.start(&mut store, key, permit, load);
                    }
                    (step, _) => step,
                }
            };
            match step {
                Decision::Answer(result) => return typed(result?),
                Decision::Join(flight) => break flight,
                Decision::Wait(time) => tokio::time::sleep(time).await,
                Decision::Load => permit = Some(admit().await),
            }
        };
        typed(flight.await?)
    }

    fn start<V, Load>(
        &self,
        store: &mut Store,
        key: Key,
        permit: impl Send + 'static,
        load: impl FnOnce(Option<Arc<V>>) -> Load,
    ) -> Flight
    where
        V: Weigh,
        Load: Future<Output = Result<Loaded<V>, Error>> + Send + 'static,
    {
        let started = Instant::now();
        let entry = store.entry(&key, started);
        // Boxed, so that the futures of warm lookups stay small.
        let load =
            load(entry.held.as_ref().and_then(|held| held.value.clone().downcast().ok())).boxed();
        let cache = self.clone();
        let task = tokio::spawn(async move {
            let _permit = permit;
            let result = AssertUnwindSafe(load)
                .catch_unwind()
                .await
                .unwrap_or_else(|_| Err(Error::interrupted()));
            let result = result.map(|Loaded { value, expires }| Held {
                weight: value.weight() as u64,
                value,
                expires,
                confirmed: Instant::now(),
                pause: pause_for(started.elapsed()),
            });
            cache.settle(&key, result, started)
        });
        let flight = task
            .map(|joined| joined.unwrap_or_else(|_| Err(Error::interrupted())))
            .boxed()
            .shared();
        entry.flight.insert(flight).clone()
    }

    fn settle(
        &self,
        key: &Key,
        result: Result<Held, Error>,
        started: Instant,
    ) -> Result<Value, Error> {
        let answer = result.as_ref().map(|held| held.value.clone()).map_err(Error::clone);
        let displaced = self.store.lock().settle(key, result, started, Instant::now());
        if !displaced.is_empty() {
            // Freeing a large index or chart takes too long for an async thread.
            tokio::task::spawn_blocking(move || drop(displaced));
        }
        answer
    }
}

fn typed<V: Weigh>(value: Value) -> Result<Arc<V>, Error> {
    value.downcast().map_err(|_| Error::interrupted())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn key(name: &str) -> Key {
        Key::of::<Vec<u8>>("".into(), name)
    }

    async fn put(cache: &Cache, name: &str, value: impl Into<Arc<Vec<u8>>>) {
        let loaded = Loaded::immutable(value);
        cache
            .get(key(name), Freshness::Within(HOUR), || async {}, |_| async { Ok(loaded) })
            .await
            .unwrap();
    }

    fn has(cache: &Cache, name: &str) -> bool {
        cache.peek::<Vec<u8>>(&key(name)).is_some()
    }

    #[tokio::test]
    async fn the_least_recently_used_value_makes_room() {
        let cache = Cache::new(350_000);
        for name in ["a", "b", "c"] {
            put(&cache, name, vec![0; 100_000]).await;
        }
        assert!(has(&cache, "a"));
        put(&cache, "d", vec![0; 100_000]).await;
        assert_eq!(["a", "b", "c", "d"].map(|name| has(&cache, name)), [true, false, true, true]);
        assert_eq!(cache.store.lock().bytes, 3 * (100_000 + key("a").weight()));
    }

    #[tokio::test]
    async fn an_allocation_under_many_keys_is_counted_once() {
        let cache = Cache::new(150_000);
        let value = Arc::new(vec![0; 100_000]);
        for name in ["a", "b", "c"] {
            put(&cache, name, value.clone()).await;
        }
        assert!(has(&cache, "a"));
        put(&cache, "d", vec![0; 200_000]).await;
        assert_eq!(cache.store.lock().bytes, 200_000 + key("d").weight());
    }
}
