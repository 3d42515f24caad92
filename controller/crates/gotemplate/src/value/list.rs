//! Go's slices. Sorting is the only way in which a template function writes to one.

use std::any::Any;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use super::{Element, Object, Value, heap};
use crate::Method;

/// The Go type of a list. Declare further ones as `static`s.
#[derive(Debug)]
pub struct ListType {
    /// As `%T` prints it.
    pub name: &'static str,
    /// The type of its elements.
    pub element: Element,
    /// Its methods, if it is a named type.
    pub methods: &'static [Method],
}

impl ListType {
    /// `[]any`.
    pub const ANY: &'static Self = &Self::new("[]interface {}", Element::Any);
    /// `[]string`.
    pub const STRINGS: &'static Self = &Self::new("[]string", Element::String);
    /// `[]int`.
    pub const INTS: &'static Self = &Self::new("[]int", Element::Other);
    /// `[][]any`.
    pub const LISTS: &'static Self = &Self::new("[][]interface {}", Element::Other);

    /// A type without methods.
    pub const fn new(name: &'static str, element: Element) -> Self {
        Self { name, element, methods: &[] }
    }
}

impl PartialEq for ListType {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// A typed list, cheap to clone. Also a `[Value]`.
#[derive(Clone)]
pub struct List {
    storage: Rc<Storage>,
    ty: &'static ListType,
}

struct Storage {
    items: OnceCell<Vec<Value>>,
    /// The list after it has been sorted. Readers then use this, but `items` is kept because it may still be borrowed.
    sorted: OnceCell<List>,
    source: Option<Rc<dyn Object>>,
    nil: bool,
}

fn weight(items: &Vec<Value>) -> usize {
    items.capacity() * size_of::<Value>() + 80
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(items) = self.items.take() {
            heap::give_back(weight(&items));
            heap::drop_contents(items, Vec::into_iter);
        }
    }
}

impl List {
    /// A `[]any`.
    pub fn new(items: Vec<Value>) -> Self {
        Self::typed(ListType::ANY, items)
    }

    /// A list of type `ty`, whose element type the items must have.
    pub fn typed(ty: &'static ListType, items: Vec<Value>) -> Self {
        Self::build(ty, items, false)
    }

    /// A `[]string`.
    pub fn strings<S: Into<super::Str>>(items: impl IntoIterator<Item = S>) -> Self {
        Self::typed(
            ListType::STRINGS,
            items.into_iter().map(|item| Value::Str(item.into())).collect(),
        )
    }

    /// The nil slice of a type: empty, but encoded as `null`.
    pub fn nil(ty: &'static ListType) -> Self {
        Self::build(ty, Vec::new(), true)
    }

    /// A list whose items are those of `source.underlying()`, asked for when they are first read.
    pub fn lazy(ty: &'static ListType, source: Rc<dyn Object>) -> Self {
        Self {
            storage: Rc::new(Storage {
                items: OnceCell::new(),
                sorted: OnceCell::new(),
                source: Some(source),
                nil: false,
            }),
            ty,
        }
    }

    fn build(ty: &'static ListType, items: Vec<Value>, nil: bool) -> Self {
        heap::take(weight(&items));
        Self {
            storage: Rc::new(Storage {
                items: items.into(),
                sorted: OnceCell::new(),
                source: None,
                nil,
            }),
            ty,
        }
    }

    /// The source of a lazy list, if it is a `T`.
    pub fn source<T: Object>(&self) -> Option<&T> {
        (self.storage.source.as_deref()? as &dyn Any).downcast_ref()
    }

    /// The elements.
    #[inline]
    pub fn items(&self) -> &[Value] {
        let storage = self.storage.sorted.get().map_or(&self.storage, |list| &list.storage);
        storage.items.get_or_init(|| {
            let source = self.storage.source.as_ref().and_then(|source| source.underlying());
            let items = source
                .as_ref()
                .and_then(Value::as_list)
                .map(|list| list.to_vec())
                .unwrap_or_default();
            heap::take(weight(&items));
            items
        })
    }

    /// Sorts a list of strings by their bytes. Every reference to the list sees the new order.
    pub fn sort_strings(&self) {
        if !self.is_sorted_by_key(Value::as_str) {
            let mut items = self.to_vec();
            items.sort_unstable_by(|a, b| a.as_str().cmp(&b.as_str()));
            self.storage.sorted.get_or_init(|| Self::new(items));
        }
    }

    /// The length of a list that nothing else refers to, such as one that was just made. A shared list gives 0.
    pub(crate) fn fresh_len(&self) -> usize {
        if Rc::strong_count(&self.storage) == 1 {
            self.storage.items.get().map_or(0, Vec::len)
        } else {
            0
        }
    }

    /// Its Go type.
    pub fn ty(&self) -> &'static ListType {
        self.ty
    }

    /// The same elements under another type.
    pub fn with_type(&self, ty: &'static ListType) -> Self {
        Self { storage: self.storage.clone(), ty }
    }

    /// Whether it is a nil slice rather than merely empty.
    pub fn is_nil(&self) -> bool {
        self.storage.nil
    }

    /// Identifies the storage, as a Go pointer would.
    pub fn address(&self) -> usize {
        Rc::as_ptr(&self.storage).addr()
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        self.items()
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::new(items.into_iter().collect())
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(len {})", self.ty.name, self.len())
    }
}
