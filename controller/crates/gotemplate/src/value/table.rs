//! Entries sorted by key bytes: a vector, which turns into a tree if edits would make it slow.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use either::{Left, Right};

use super::Str;
use super::string::{HEAD_BYTES, head};

/// The most entries that one edit may move. Past that, a tree costs less.
const MAX_MOVED: usize = 256;

/// A sorted map from strings, made for the many small maps of a chart's values.
#[derive(Clone, Debug)]
pub struct Table<V>(Entries<V>);

#[derive(Clone, Debug)]
enum Entries<V> {
    Flat(Vec<(Str, V)>),
    Tree(BTreeMap<Str, V>),
}

impl<V> Table<V> {
    /// An empty table.
    pub const fn new() -> Self {
        Self(Entries::Flat(Vec::new()))
    }

    /// A table of these entries, in any order; the last of equal keys wins. Faster than inserting each.
    pub fn from_entries(mut entries: Vec<(Str, V)>) -> Self {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|later, kept| {
                let same = later.0 == kept.0;
                if same {
                    std::mem::swap(later, kept);
                }
                same
            });
        }
        if entries.capacity() > 2 * entries.len() + 4 {
            entries.shrink_to_fit();
        }
        Self(Entries::Flat(entries))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        match &self.0 {
            Entries::Flat(entries) => entries.len(),
            Entries::Tree(entries) => entries.len(),
        }
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value under `key`.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&V> {
        match &self.0 {
            Entries::Flat(entries) => search(entries, key).ok().map(|at| &entries[at].1),
            Entries::Tree(entries) => entries.get(key),
        }
    }

    /// The value under `key`, to change.
    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut V> {
        match &mut self.0 {
            Entries::Flat(entries) => search(entries, key).ok().map(|at| &mut entries[at].1),
            Entries::Tree(entries) => entries.get_mut(key),
        }
    }

    /// The value under `key`, which `make` gives if there is none.
    pub fn get_or_insert(&mut self, key: Str, make: impl FnOnce() -> V) -> &mut V {
        if !self.contains_key(&key) {
            self.insert(key.clone(), make());
        }
        self.get_mut(&key).expect("the key is present")
    }

    /// Whether `key` is present.
    pub fn contains_key(&self, key: &[u8]) -> bool {
        self.get(key).is_some()
    }

    /// Sets `key`, and returns what it held.
    pub fn insert(&mut self, key: Str, value: V) -> Option<V> {
        match &mut self.0 {
            Entries::Tree(entries) => return entries.insert(key, value),
            Entries::Flat(entries) => match search(entries, &key) {
                Ok(at) => return Some(std::mem::replace(&mut entries[at].1, value)),
                Err(at) if entries.len() - at <= MAX_MOVED => entries.insert(at, (key, value)),
                Err(_) => self.0 = Entries::Tree(entries.drain(..).chain([(key, value)]).collect()),
            },
        }
        None
    }

    /// Deletes `key`, and returns what it held.
    pub fn remove(&mut self, key: &[u8]) -> Option<V> {
        match &mut self.0 {
            Entries::Tree(entries) => entries.remove(key),
            Entries::Flat(entries) => {
                let at = search(entries, key).ok()?;
                if entries.len() - at <= MAX_MOVED {
                    // The budget counts entries and not capacity, so a mostly empty vector must give its capacity back.
                    if entries.capacity() > 4 * entries.len() {
                        entries.shrink_to_fit();
                    }
                    return Some(entries.remove(at).1);
                }
                self.0 = Entries::Tree(entries.drain(..).collect());
                self.remove(key)
            }
        }
    }

    /// The entries, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &V)> {
        match &self.0 {
            Entries::Flat(entries) => Left(entries.iter().map(|(key, value)| (key, value))),
            Entries::Tree(entries) => Right(entries.iter()),
        }
    }

    /// A copy of the entries, in order.
    pub fn to_entries(&self) -> Vec<(Str, V)>
    where
        V: Clone,
    {
        match &self.0 {
            Entries::Flat(entries) => entries.clone(),
            Entries::Tree(entries) => {
                entries.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
            }
        }
    }

    /// Gives up the entries, in order.
    pub fn into_entries(self) -> Vec<(Str, V)> {
        match self.0 {
            Entries::Flat(entries) => entries,
            Entries::Tree(entries) => entries.into_iter().collect(),
        }
    }

    /// A table with the same keys, and each value converted.
    pub fn try_map<T, E>(
        &self,
        mut convert: impl FnMut(&V) -> Result<T, E>,
    ) -> Result<Table<T>, E> {
        let mut entries = Vec::with_capacity(self.len());
        for (key, value) in self.iter() {
            entries.push((key.clone(), convert(value)?));
        }
        Ok(Table(Entries::Flat(entries)))
    }
}

/// Binary search. Most probes differ in their first bytes, which saves a call to `memcmp`.
#[inline]
fn search<V>(entries: &[(Str, V)], key: &[u8]) -> Result<usize, usize> {
    let (key_head, mut low, mut high) = (head(key), 0, entries.len());
    while low < high {
        let middle = low + (high - low) / 2;
        let probe = &entries[middle].0;
        let rest = || match probe.len().max(key.len()) {
            ..=HEAD_BYTES => probe.len().cmp(&key.len()),
            _ => probe.as_bytes().cmp(key),
        };
        match probe.head().cmp(&key_head).then_with(rest) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Ok(middle),
        }
    }
    Err(low)
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: PartialEq> PartialEq for Table<V> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<V> FromIterator<(Str, V)> for Table<V> {
    fn from_iter<I: IntoIterator<Item = (Str, V)>>(entries: I) -> Self {
        Self::from_entries(entries.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_agrees_with_a_tree_in_either_form() {
        for size in [40, 4 * MAX_MOVED] {
            let (mut table, mut model) = (Table::new(), BTreeMap::new());
            for step in 0..8 * size {
                // Keys that share their first eight bytes, or differ only in a final zero.
                let number = step * step % 1009 % size;
                let key =
                    [format!("{number}"), format!("{number}\0"), format!("long-key-{number}")];
                let key = key[step % 3].as_bytes();
                match step % 5 {
                    0 => assert_eq!(table.remove(key), model.remove(key)),
                    1 => assert_eq!(
                        table.get_or_insert(key.into(), || step),
                        model.entry(key.to_vec()).or_insert(step)
                    ),
                    _ => {
                        assert_eq!(table.insert(key.into(), step), model.insert(key.to_vec(), step))
                    }
                }
            }
            assert_eq!(matches!(table.0, Entries::Tree(_)), size > MAX_MOVED);
            assert!(table.iter().map(|(key, value)| (key.to_vec(), *value)).eq(model.clone()));
            assert_eq!(
                table,
                model.iter().rev().map(|(key, value)| (key[..].into(), *value)).collect()
            );
        }
    }
}
