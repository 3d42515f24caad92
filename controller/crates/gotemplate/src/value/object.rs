//! Go's structs, pointers to structs and named scalars.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Deref;

use super::{Kind, Str, Value, heap};
use crate::Method;

/// An immutable value of a type that the embedding program defines.
pub trait Object: Any + Debug {
    /// As `%T` prints it, such as `time.Time` or `*semver.Version`.
    fn type_name(&self) -> &'static str;

    /// A pointer if the name starts with `*`, the kind of [`Object::underlying`] if there is one, or else a struct.
    fn kind(&self) -> Kind {
        if self.type_name().starts_with('*') {
            return Kind::Pointer;
        }
        self.underlying().map_or(Kind::Struct, |value| value.kind())
    }

    /// The bytes that it holds beyond its own size, if they can be many. Values in it count themselves.
    fn weight(&self) -> usize {
        0
    }

    /// Every field in declared order, as `fmt` prints them. Those that start in lower case are hidden from templates.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// One field. Override this where reading all of them is slow or has an effect.
    fn field(&self, name: &str) -> Option<Value> {
        self.fields().into_iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    /// Its methods. A body reaches the receiver through [`Value::downcast`].
    fn methods(&self) -> &'static [Method] {
        &[]
    }

    /// What its `String` method gives, if it is a `fmt.Stringer`. List that in [`Object::methods`] too.
    fn string(&self) -> Option<Str> {
        None
    }

    /// What a function receives in its place, if that differs. A struct that is reached through a pointer has the
    /// pointer's methods, and loses them when it is copied into an `any`.
    fn copied(&self) -> Option<Value> {
        None
    }

    /// The plain value under a named scalar type: the `int64` of a `time.Duration`.
    fn underlying(&self) -> Option<Value> {
        None
    }

    /// What `encoding/json` sees, if that is not the exported fields under their own names: the result of
    /// `MarshalJSON`, or a struct whose fields follow the `json` tags.
    fn marshal(&self) -> Option<Value> {
        None
    }
}

/// An object that counts against the memory budget while it lives.
#[derive(Debug)]
pub struct Counted<T: ?Sized> {
    bytes: usize,
    object: T,
}

impl<T: Object> Counted<T> {
    pub(super) fn new(object: T) -> Self {
        let bytes = size_of::<T>() + object.weight() + 64;
        heap::take(bytes);
        Self { bytes, object }
    }
}

impl<T: ?Sized> Drop for Counted<T> {
    fn drop(&mut self) {
        heap::give_back(self.bytes);
    }
}

impl<T: ?Sized> Deref for Counted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}
