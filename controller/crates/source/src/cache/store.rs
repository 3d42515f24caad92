//! Holds the cache's entries by key, counts their bytes, and chooses which to evict.
//!
//! An allocation held under several keys, such as one chart fetched with many credentials, is counted once.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Weigh;
use super::entry::{Entry, Held};
use crate::Error;

/// What nobody has asked for in this long is dropped even if there is room.
const IDLE: Duration = Duration::from_secs(3 * 3600);
/// Charged for each key, so that failures and tiny values are bounded too.
const ENTRY_BYTES: u64 = 1024;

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

    pub(super) fn weight(&self) -> u64 {
        ENTRY_BYTES + self.name.len() as u64
    }
}

#[derive(Default)]
pub(super) struct Store {
    entries: HashMap<Key, Entry>,
    /// How many entries hold the allocation at each address.
    holders: HashMap<usize, usize>,
    pub bytes: u64,
    capacity: u64,
    swept: Option<Instant>,
}

impl Store {
    pub fn new(capacity: u64) -> Store {
        Store { capacity, ..Store::default() }
    }

    /// The entry for a key, which counts as a use of it.
    pub fn touch(&mut self, key: &Key, now: Instant) -> Option<&Entry> {
        let entry = self.entries.get_mut(key)?;
        entry.used = now;
        Some(entry)
    }

    /// The entry for a key, made if need be.
    pub fn entry(&mut self, key: &Key, now: Instant) -> &mut Entry {
        self.entries.entry(key.clone()).or_insert_with(|| {
            self.bytes += key.weight();
            Entry::new(now)
        })
    }

    /// Takes in the result of a load, and returns the values that it displaces.
    pub fn settle(
        &mut self,
        key: &Key,
        result: Result<Held, Error>,
        started: Instant,
        now: Instant,
    ) -> Vec<Held> {
        if let Ok(held) = &result {
            self.charge(held);
        }
        let replaced = self.entry(key, now).settle(result, started, now);
        let replaced = replaced.inspect(|old| self.refund(old));
        replaced.into_iter().chain(self.evict(key, now)).collect()
    }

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

    /// Takes out what is idle and, if the cache is over its capacity, what was used longest ago. `newest` stays even if
    /// it alone is too large, since it would otherwise be downloaded for every release.
    fn evict(&mut self, newest: &Key, now: Instant) -> Vec<Held> {
        let capacity = self.capacity;
        let full = self.bytes > capacity;
        if !full && self.swept.is_some_and(|swept| now - swept < IDLE / 8) {
            return Vec::new();
        }
        self.swept = Some(now);
        // Eviction goes a little below the capacity, so that a full cache is not sorted on every load.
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
