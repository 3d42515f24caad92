//! Go's maps with string keys: shared, mutable and, here, always sorted by key bytes.
//!
//! No borrow of the storage outlives a method, so a map may be changed while it is being walked.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use super::string::{HEAD_BYTES, head};
use super::{Element, Str, Value, heap};
use crate::Method;

/// The size past which inserting into a sorted vector costs more than a tree does.
const MAX_FLAT: usize = 256;
const STORAGE_WEIGHT: usize = 96;
/// An entry with the slack of a vector or tree node.
const ENTRY_WEIGHT: usize = 2 * size_of::<(Str, Value)>();

/// The Go type of a map. Declare further ones as `static`s.
#[derive(Debug)]
pub struct MapType {
    /// As `%T` prints it.
    pub name: &'static str,
    /// The type of its values.
    pub element: Element,
    /// Its methods, if it is a named type.
    pub methods: &'static [Method],
}

impl MapType {
    /// `map[string]any`.
    pub const ANY: &'static Self =
        &Self { name: "map[string]interface {}", element: Element::Any, methods: &[] };
    /// `map[string]string`.
    pub const STRINGS: &'static Self =
        &Self { name: "map[string]string", element: Element::String, methods: &[] };
}

impl PartialEq for MapType {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// A reference to a map: clones see each other's changes. The type belongs to the reference, as it does in Go.
#[derive(Clone)]
pub struct Map {
    storage: Rc<Storage>,
    ty: &'static MapType,
}

pub(super) struct Storage {
    entries: RefCell<Entries>,
    nil: bool,
    suspected: Cell<bool>,
}

#[derive(Clone)]
enum Entries {
    Flat(Vec<(Str, Value)>),
    Tree(BTreeMap<Str, Value>),
}

impl Entries {
    fn len(&self) -> usize {
        match self {
            Self::Flat(entries) => entries.len(),
            Self::Tree(entries) => entries.len(),
        }
    }

    #[inline]
    fn get(&self, key: &[u8]) -> Option<&Value> {
        match self {
            Self::Flat(entries) => search(entries, key).ok().map(|at| &entries[at].1),
            Self::Tree(entries) => entries.get(key),
        }
    }

    fn insert(&mut self, key: Str, value: Value) -> Option<Value> {
        match self {
            Self::Tree(entries) => entries.insert(key, value),
            Self::Flat(entries) => match search(entries, &key) {
                Ok(at) => Some(std::mem::replace(&mut entries[at].1, value)),
                Err(at) if entries.len() - at <= MAX_FLAT => {
                    entries.insert(at, (key, value));
                    None
                }
                Err(_) => {
                    *self = Self::Tree(entries.drain(..).chain([(key, value)]).collect());
                    None
                }
            },
        }
    }

    fn remove(&mut self, key: &[u8]) -> Option<Value> {
        match self {
            Self::Tree(entries) => entries.remove(key),
            Self::Flat(entries) => {
                let at = search(entries, key).ok()?;
                if entries.len() - at <= MAX_FLAT {
                    // Only entries are counted as memory, so the room that they leave must go too.
                    if entries.capacity() > 4 * entries.len() {
                        entries.shrink_to_fit();
                    }
                    return Some(entries.remove(at).1);
                }
                *self = Self::Tree(entries.drain(..).collect());
                self.remove(key)
            }
        }
    }

    fn collect<T>(&self, each: impl Fn(&Str, &Value) -> T) -> Vec<T> {
        match self {
            Self::Flat(entries) => entries.iter().map(|(key, value)| each(key, value)).collect(),
            Self::Tree(entries) => entries.iter().map(|(key, value)| each(key, value)).collect(),
        }
    }
}

/// Binary search. Most probes differ in their first bytes, which saves a call to `memcmp`.
#[inline]
fn search(entries: &[(Str, Value)], key: &[u8]) -> Result<usize, usize> {
    let (key_head, mut low, mut high) = (head(key), 0, entries.len());
    while low < high {
        let middle = low + (high - low) / 2;
        let probe = &entries[middle].0;
        let rest = || match probe.len().max(key.len()) {
            ..=HEAD_BYTES => probe.len().cmp(&key.len()),
            _ => probe.as_bytes().cmp(key),
        };
        match probe.head().cmp(&key_head).then_with(rest) {
            std::cmp::Ordering::Less => low = middle + 1,
            std::cmp::Ordering::Greater => high = middle,
            std::cmp::Ordering::Equal => return Ok(middle),
        }
    }
    Err(low)
}

impl Storage {
    /// Empties the map.
    pub(super) fn release(&self) {
        self.suspected.set(false);
        let entries = self.entries.replace(Entries::Flat(Vec::new()));
        heap::give_back(entries.len() * ENTRY_WEIGHT);
        match entries {
            Entries::Flat(entries) => {
                heap::drop_contents(entries, |all| all.into_iter().map(|(_, value)| value))
            }
            Entries::Tree(entries) => heap::drop_contents(entries, BTreeMap::into_values),
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        heap::give_back(STORAGE_WEIGHT);
        self.release();
    }
}

impl Map {
    /// An empty `map[string]any`.
    pub fn new() -> Self {
        Self::build(Entries::Flat(Vec::new()), false)
    }

    /// The nil `map[string]any`: empty, but encoded as `null`. Go refuses to write to it; check [`Map::is_nil`].
    pub fn nil() -> Self {
        Self::build(Entries::Flat(Vec::new()), true)
    }

    /// A `map[string]any` of these entries, in any order; the last of equal keys wins. Faster than inserting each.
    pub fn from_entries(mut entries: Vec<(Str, Value)>) -> Self {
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
        Self::build(Entries::Flat(entries), false)
    }

    fn build(entries: Entries, nil: bool) -> Self {
        heap::take(STORAGE_WEIGHT + entries.len() * ENTRY_WEIGHT);
        let storage = Storage { entries: RefCell::new(entries), nil, suspected: Cell::new(false) };
        Self { storage: Rc::new(storage), ty: MapType::ANY }
    }

    /// The same map, still shared, under another type.
    pub fn with_type(&self, ty: &'static MapType) -> Self {
        Self { storage: self.storage.clone(), ty }
    }

    /// A new map of the same type with the same entries. Nested maps stay shared.
    pub fn shallow_copy(&self) -> Self {
        Self { ty: self.ty, ..Self::build(self.storage.entries.borrow().clone(), self.is_nil()) }
    }

    /// Its Go type.
    #[inline]
    pub fn ty(&self) -> &'static MapType {
        self.ty
    }

    /// Whether it is a nil map rather than merely empty.
    pub fn is_nil(&self) -> bool {
        self.storage.nil
    }

    /// Identifies the storage, as a Go pointer would.
    pub fn address(&self) -> usize {
        Rc::as_ptr(&self.storage).addr()
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.storage.entries.borrow().len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value under `key`.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.storage.entries.borrow().get(key.as_ref()).cloned()
    }

    /// Whether `key` is present, even with a nil value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.storage.entries.borrow().get(key.as_ref()).is_some()
    }

    /// Sets `key`, and returns what it held.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) -> Option<Value> {
        self.insert_entry(key.into(), value.into())
    }

    fn insert_entry(&self, key: Str, value: Value) -> Option<Value> {
        if value.is_container() && !self.storage.suspected.get() {
            self.storage.suspected.set(heap::suspect(|| Rc::downgrade(&self.storage)));
        }
        let old = self.storage.entries.borrow_mut().insert(key, value);
        if old.is_none() {
            heap::take(ENTRY_WEIGHT);
        }
        old
    }

    /// Deletes `key`, and returns what it held.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let old = self.storage.entries.borrow_mut().remove(key.as_ref());
        if old.is_some() {
            heap::give_back(ENTRY_WEIGHT);
        }
        old
    }

    /// A snapshot of the entries, sorted by key bytes.
    pub fn entries(&self) -> Vec<(Str, Value)> {
        self.storage.entries.borrow().collect(|key, value| (key.clone(), value.clone()))
    }

    /// A snapshot of the keys, sorted by bytes.
    pub fn keys(&self) -> Vec<Str> {
        self.storage.entries.borrow().collect(|key, _| key.clone())
    }

    /// A snapshot of the values, in the order of their keys.
    pub fn values(&self) -> Vec<Value> {
        self.storage.entries.borrow().collect(|_, value| value.clone())
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Str>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        Self::from_entries(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.ty.name, self.keys())
    }
}
