//! Go's maps with string keys: shared, mutable and, here, always sorted by key bytes.
//!
//! No borrow of the storage outlives a method, so a map may be changed while a snapshot of it is being walked.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use super::{Element, Str, Table, Value, heap};
use crate::Method;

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
    entries: RefCell<Table<Value>>,
    nil: bool,
    suspected: Cell<bool>,
}

impl Storage {
    /// Empties the map.
    pub(super) fn release(&self) {
        self.suspected.set(false);
        let entries = self.entries.take().into_entries();
        heap::give_back(entries.len() * ENTRY_WEIGHT);
        heap::drop_contents(entries, |all| all.into_iter().map(|(_, value)| value));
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
        Self::build(Table::new(), false)
    }

    /// The nil `map[string]any`: empty, but encoded as `null`. Go refuses to write to it; check [`Map::is_nil`].
    pub fn nil() -> Self {
        Self::build(Table::new(), true)
    }

    /// A `map[string]any` of these entries, in any order; the last of equal keys wins. Faster than inserting each.
    pub fn from_entries(entries: Vec<(Str, Value)>) -> Self {
        Table::from_entries(entries).into()
    }

    fn build(entries: Table<Value>, nil: bool) -> Self {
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

    /// What `read` makes of the value under `key`. It must not change this map.
    #[inline]
    pub(crate) fn peek<T>(&self, key: &[u8], read: impl FnOnce(Option<&Value>) -> T) -> T {
        read(self.storage.entries.borrow().get(key))
    }

    /// Whether `key` is present, even with a nil value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.storage.entries.borrow().contains_key(key.as_ref())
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

    /// Deletes the entries whose values are not `wanted`, which must not change this map.
    pub fn retain(&self, wanted: impl Fn(&Value) -> bool) {
        let entries = self.storage.entries.borrow();
        let unwanted = entries.iter().filter(|(_, value)| !wanted(value));
        let unwanted: Vec<_> = unwanted.map(|(key, _)| key.clone()).collect();
        drop(entries);
        unwanted.iter().for_each(|key| _ = self.remove(key));
    }

    /// A snapshot of the entries, sorted by key bytes.
    pub fn entries(&self) -> Vec<(Str, Value)> {
        self.storage.entries.borrow().to_entries()
    }

    /// A snapshot of the keys, sorted by bytes.
    pub fn keys(&self) -> Vec<Str> {
        self.storage.entries.borrow().iter().map(|(key, _)| key.clone()).collect()
    }

    /// A snapshot of the values, in the order of their keys.
    pub fn values(&self) -> Vec<Value> {
        self.storage.entries.borrow().iter().map(|(_, value)| value.clone()).collect()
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

/// A `map[string]any`.
impl From<Table<Value>> for Map {
    fn from(entries: Table<Value>) -> Self {
        Self::build(entries, false)
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.ty.name, self.keys())
    }
}
