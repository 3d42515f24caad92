//! A cache bounded in bytes that loads each key once at a time and paces the loads that fail.
//!
//! A load runs as its own task, so it neither ends with the caller that started it nor depends on that caller being
//! polled. An allocation held under several keys, such as one chart fetched with many credentials, is counted once.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::time::Instant;

use crate::gate::lock;
use crate::{Error, ErrorKind};

/// The least time between loads of one key that a miss or a failure causes.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// Short, so that a repaired source is noticed soon. Callers add their own back-off.
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// What nobody has asked for in this long is dropped even if there is room.
const IDLE: Duration = Duration::from_secs(3 * 3600);
/// Charged for each key, so that failures and tiny values are bounded too.
const ENTRY_BYTES: u64 = 1024;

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

/// How new a value that can change must be.
#[derive(Clone, Copy)]
pub(crate) enum Freshness {
    /// Confirmed no longer ago than this.
    Within(Duration),
    /// Confirmed after this moment, as far as the pause between loads allows.
    Since(Instant),
    /// Confirmed after this moment, because the value before it is known to be useless.
    Newer(Instant),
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

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    kind: TypeId,
    holder: Arc<str>,
    name: String,
}

impl Key {
    /// The key of the `V` called `name`, as `holder` is allowed to see it.
    pub fn of<V: Weigh>(holder: Arc<str>, name: &str) -> Key {
        Key { kind: TypeId::of::<V>(), holder, name: name.to_owned() }
    }

    fn weight(&self) -> u64 {
        ENTRY_BYTES + self.name.len() as u64
    }
}

type Value = Arc<dyn Any + Send + Sync>;
type Flight = Shared<BoxFuture<'static, Result<Value, Error>>>;

struct Entry {
    held: Option<Held>,
    failure: Option<Failure>,
    flight: Option<Flight>,
    used: Instant,
}

struct Held {
    value: Value,
    weight: u64,
    expires: bool,
    confirmed: Instant,
    /// How long after `confirmed` a miss may load it again.
    pause: Duration,
}

struct Failure {
    error: Error,
    at: Instant,
    pause: Duration,
}

enum Step {
    Answer(Result<Value, Error>),
    Join(Flight),
    Wait(Duration),
    Load,
}

impl Entry {
    fn next_step(&self, freshness: Freshness, now: Instant) -> Step {
        let fresh = |held: &&Held| match freshness {
            _ if !held.expires => true,
            Freshness::Within(age) => now - held.confirmed < age,
            Freshness::Since(asked) | Freshness::Newer(asked) => held.confirmed >= asked,
        };
        if let Some(held) = self.held.as_ref().filter(fresh) {
            return Step::Answer(Ok(held.value.clone()));
        }
        if let Some(flight) = &self.flight {
            return Step::Join(flight.clone());
        }
        let (last, at, pause) = match (&self.failure, &self.held, freshness) {
            (Some(failure), ..) => (Err(failure.error.clone()), failure.at, failure.pause),
            (None, Some(held), Freshness::Since(_)) => {
                (Ok(held.value.clone()), held.confirmed, held.pause)
            }
            _ => return Step::Load,
        };
        let left = pause.saturating_sub(now - at);
        match freshness {
            Freshness::Since(asked) if at >= asked => Step::Answer(last),
            _ if left.is_zero() => Step::Load,
            // A short wait spares the user an error for a version published a moment ago.
            Freshness::Since(_) if left <= MIN_PAUSE => Step::Wait(left),
            _ => Step::Answer(last),
        }
    }
}

/// The pause that keeps misses from repeating a load of this cost more than a fifth of the time.
fn pause_for(cost: Duration) -> Duration {
    (cost * 4).clamp(MIN_PAUSE, Duration::from_secs(60))
}

/// How long to leave a source alone after `error`, given the pause after the failure before it.
fn pause_after(error: &Error, cost: Duration, previous: Option<Duration>) -> Duration {
    let backoff = previous.map_or(MIN_PAUSE, |previous| (previous * 2).min(MAX_PAUSE));
    let pause = match error.kind() {
        ErrorKind::NotFound => MIN_PAUSE,
        // These are found out only after the whole download.
        ErrorKind::Malformed | ErrorKind::TooLarge => backoff.max(pause_for(cost)),
        _ => backoff,
    };
    pause.max(error.retry_after().unwrap_or_default())
}

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    /// How many entries hold the allocation at each address.
    holders: HashMap<usize, usize>,
    bytes: u64,
    swept: Option<Instant>,
}

impl State {
    fn charge(&mut self, held: &Held) {
        let holders = self.holders.entry(Arc::as_ptr(&held.value).addr()).or_default();
        *holders += 1;
        if *holders == 1 {
            self.bytes += held.weight;
        }
    }

    fn refund(&mut self, held: &Held) {
        let address = Arc::as_ptr(&held.value).addr();
        match self.holders.get_mut(&address) {
            Some(holders) if *holders > 1 => *holders -= 1,
            _ => {
                self.holders.remove(&address);
                self.bytes = self.bytes.saturating_sub(held.weight);
            }
        }
    }

    /// Takes out what is idle and, if the cache is over `capacity`, what was used longest ago. `newest` stays even if
    /// it alone is too large, since it would otherwise be downloaded for every release.
    fn evict(&mut self, capacity: u64, newest: &Key, now: Instant) -> Vec<Held> {
        let full = self.bytes > capacity;
        if !full && self.swept.is_some_and(|swept| now - swept < IDLE / 8) {
            return Vec::new();
        }
        self.swept = Some(now);
        // Some slack, so that a full cache is not sorted on every load.
        let target = if full { capacity - capacity / 8 } else { capacity };
        let settled =
            self.entries.iter().filter(|(key, entry)| entry.flight.is_none() && *key != newest);
        let mut candidates: Vec<_> =
            settled.map(|(key, entry)| (entry.used, key.clone())).collect();
        candidates.sort_unstable_by_key(|(used, _)| *used);
        let mut evicted = Vec::new();
        for (used, key) in candidates {
            if self.bytes <= target && now - used < IDLE {
                break;
            }
            self.bytes = self.bytes.saturating_sub(key.weight());
            if let Some(held) = self.entries.remove(&key).and_then(|entry| entry.held) {
                self.refund(&held);
                evicted.push(held);
            }
        }
        evicted
    }
}

#[derive(Clone)]
pub(crate) struct Cache {
    state: Arc<Mutex<State>>,
    capacity: u64,
}

impl Cache {
    pub fn new(capacity: u64) -> Cache {
        Cache { state: Arc::default(), capacity }
    }

    /// The last value loaded, however old.
    pub fn peek<V: Weigh>(&self, key: &Key) -> Option<Arc<V>> {
        let mut state = lock(&self.state);
        let entry = state.entries.get_mut(key)?;
        entry.used = Instant::now();
        entry.held.as_ref()?.value.clone().downcast().ok()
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
                let mut state = lock(&self.state);
                let now = Instant::now();
                let step = state.entries.get_mut(&key).map_or(Step::Load, |entry| {
                    entry.used = now;
                    entry.next_step(freshness, now)
                });
                match (step, permit.take()) {
                    (Step::Load, Some(permit)) => break self.start(&mut state, key, permit, load),
                    (step, _) => step,
                }
            };
            match step {
                Step::Answer(result) => return typed(result?),
                Step::Join(flight) => break flight,
                Step::Wait(time) => tokio::time::sleep(time).await,
                Step::Load => permit = Some(admit().await),
            }
        };
        typed(flight.await?)
    }

    fn start<V, Load>(
        &self,
        state: &mut State,
        key: Key,
        permit: impl Send + 'static,
        load: impl FnOnce(Option<Arc<V>>) -> Load,
    ) -> Flight
    where
        V: Weigh,
        Load: Future<Output = Result<Loaded<V>, Error>> + Send + 'static,
    {
        let started = Instant::now();
        let entry = state.entries.entry(key.clone()).or_insert_with(|| {
            state.bytes += key.weight();
            Entry { held: None, failure: None, flight: None, used: started }
        });
        // Boxed, so that the futures of warm lookups stay small.
        let load =
            load(entry.held.as_ref().and_then(|held| held.value.clone().downcast().ok())).boxed();
        let cache = self.clone();
        let task = tokio::spawn(async move {
            let _permit = permit;
            let result =
                AssertUnwindSafe(load).catch_unwind().await.unwrap_or_else(|_| Err(interrupted()));
            let result = result.map(|Loaded { value, expires }| Held {
                weight: value.weight() as u64,
                value,
                expires,
                confirmed: Instant::now(),
                pause: pause_for(started.elapsed()),
            });
            cache.settle(&key, result, started)
        });
        let flight =
            task.map(|joined| joined.unwrap_or_else(|_| Err(interrupted()))).boxed().shared();
        entry.flight.insert(flight).clone()
    }

    fn settle(
        &self,
        key: &Key,
        result: Result<Held, Error>,
        started: Instant,
    ) -> Result<Value, Error> {
        let now = Instant::now();
        let answer = result.as_ref().map(|held| held.value.clone()).map_err(Error::clone);
        let mut state = lock(&self.state);
        let Some(mut entry) = state.entries.remove(key) else { return answer };
        let previous_pause = entry.failure.take().map(|failure| failure.pause);
        let mut replaced = None;
        match result {
            Ok(held) => {
                state.charge(&held);
                replaced = entry.held.replace(held).inspect(|old| state.refund(old));
            }
            Err(error) => {
                entry.failure = Some(Failure {
                    pause: pause_after(&error, now - started, previous_pause),
                    error,
                    at: now,
                })
            }
        }
        state.entries.insert(key.clone(), Entry { flight: None, used: now, ..entry });
        let evicted = state.evict(self.capacity, key, now);
        drop(state);
        if replaced.is_some() || !evicted.is_empty() {
            // Freeing a large index or chart takes too long for an async thread.
            tokio::task::spawn_blocking(move || drop((replaced, evicted)));
        }
        answer
    }
}

fn typed<V: Weigh>(value: Value) -> Result<Arc<V>, Error> {
    value.downcast().map_err(|_| interrupted())
}

pub(crate) fn interrupted() -> Error {
    ErrorKind::Unavailable.because("the fetch was interrupted by an internal fault")
}

#[cfg(test)]
mod tests {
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
        assert_eq!(lock(&cache.state).bytes, 3 * (100_000 + key("a").weight()));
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
        assert_eq!(lock(&cache.state).bytes, 200_000 + key("d").weight());
    }

    #[test]
    fn pauses_double_up_to_a_few_seconds_unless_the_server_asks_for_more() {
        let down = ErrorKind::Unavailable.because("down");
        let pauses = std::iter::successors(Some(pause_after(&down, HOUR, None)), |last| {
            Some(pause_after(&down, HOUR, Some(*last)))
        });
        assert_eq!(
            pauses.take(5).map(|pause| pause.as_secs()).collect::<Vec<_>>(),
            [1, 2, 4, 5, 5]
        );
        assert!(pause_after(&down.pausing_for(Some(HOUR)), HOUR, None) > HOUR / 2);
    }

    #[test]
    fn a_miss_loads_again_no_sooner_than_the_pause_allows() {
        let start = Instant::now();
        let step = |pause: u64, asked: u64| {
            let pause = Duration::from_millis(pause);
            let held =
                Held { value: Arc::new(()), weight: 0, expires: true, confirmed: start, pause };
            let asked = start + Duration::from_millis(asked);
            Entry { held: Some(held), failure: None, flight: None, used: start }
                .next_step(Freshness::Since(asked), asked)
        };
        assert!(matches!(step(1000, 0), Step::Answer(Ok(_))));
        assert!(matches!(step(1000, 300), Step::Wait(left) if left.as_millis() == 700));
        assert!(matches!(step(1000, 1000), Step::Load));
        assert!(matches!(step(9000, 1000), Step::Answer(Ok(_))));
    }
}
