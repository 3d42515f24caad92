//! What a Go `any` can hold in a template.

pub(crate) mod heap;
mod list;
mod map;
mod object;
mod string;
mod table;

use std::any::Any;
use std::rc::Rc;

pub use heap::CycleGuard;
pub use list::{List, ListType};
pub use map::{Map, MapType};
pub use object::{Counted, Object};
pub use string::Str;
pub use table::Table;

use crate::{Meter, Method, Result};

/// A Go value with its dynamic type. Cloning is cheap and, for a map, shares it.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// The nil interface.
    #[default]
    Nil,
    /// `bool`.
    Bool(bool),
    /// `int`.
    Int(i64),
    /// `int64`.
    Int64(i64),
    /// `uint8`: an element of a string or of bytes.
    Uint8(u8),
    /// `uint64`.
    Uint64(u64),
    /// `float64`.
    Float(f64),
    /// `complex128`, which only a constant such as `1i` makes.
    Complex(f64, f64),
    /// `string`.
    Str(Str),
    /// `[]byte`. Boxed to keep a value at three words.
    Bytes(Rc<Str>),
    /// Any other slice.
    List(List),
    /// A map with string keys.
    Map(Map),
    /// A struct, a pointer to one, or a named scalar.
    Object(Rc<Counted<dyn Object>>),
}

/// Go's `reflect.Kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the Go kind of the same name")]
pub enum Kind {
    Invalid,
    Bool,
    Int,
    Int64,
    Uint8,
    Uint64,
    Float64,
    Complex128,
    String,
    Slice,
    Map,
    Struct,
    Pointer,
}

impl Kind {
    /// As Go prints it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Int64 => "int64",
            Self::Uint8 => "uint8",
            Self::Uint64 => "uint64",
            Self::Float64 => "float64",
            Self::Complex128 => "complex128",
            Self::String => "string",
            Self::Slice => "slice",
            Self::Map => "map",
            Self::Struct => "struct",
            Self::Pointer => "ptr",
        }
    }
}

/// The element type of a list or map, as far as templates can tell types apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `any`.
    Any,
    /// `string`.
    String,
    /// `[]byte`.
    Bytes,
    /// Some other concrete type.
    Other,
}

impl Element {
    /// What a missing key gives.
    pub fn zero(self) -> Value {
        match self {
            Self::Any | Self::Other => Value::Nil,
            Self::String => Value::Str(Str::EMPTY),
            Self::Bytes => Value::bytes(Str::EMPTY),
        }
    }
}

impl Value {
    /// A `[]byte`.
    pub fn bytes(bytes: impl Into<Str>) -> Self {
        Self::Bytes(Rc::new(bytes.into()))
    }

    /// Wraps an object.
    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(Counted::new(object)))
    }

    /// Whether it is the nil interface. A nil map or list is not.
    #[inline]
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// The string, if it is one.
    #[inline]
    pub fn as_str(&self) -> Option<&Str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    /// The list, if it is one, of any type but `[]byte`.
    #[inline]
    pub fn as_list(&self) -> Option<&List> {
        if let Self::List(list) = self { Some(list) } else { None }
    }

    /// The map, if it is one, of any type.
    #[inline]
    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    /// The number, if it is of any integer kind, named or not.
    #[inline]
    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some((*number).into()),
            Self::Uint8(number) => Some((*number).into()),
            Self::Uint64(number) => Some((*number).into()),
            Self::Object(object) => object.underlying()?.as_integer(),
            _ => None,
        }
    }

    /// The object, if it is a `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        if let Self::Object(object) = self { (&***object as &dyn Any).downcast_ref() } else { None }
    }

    /// As `%T` prints it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.ty().name,
            Self::Map(map) => map.ty().name,
            Self::Object(object) => object.type_name(),
            scalar => scalar.kind().name(),
        }
    }

    /// Its `reflect.Kind`.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Nil => Kind::Invalid,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Int64(_) => Kind::Int64,
            Self::Uint8(_) => Kind::Uint8,
            Self::Uint64(_) => Kind::Uint64,
            Self::Float(_) => Kind::Float64,
            Self::Complex(..) => Kind::Complex128,
            Self::Str(_) => Kind::String,
            Self::Bytes(_) | Self::List(_) => Kind::Slice,
            Self::Map(_) => Kind::Map,
            Self::Object(object) => object.kind(),
        }
    }

    /// Whether `if` takes it as true: not nil, zero or empty. Every struct is true.
    #[inline]
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Uint8(number) => *number != 0,
            Self::Uint64(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Object(object) => object.underlying().is_none_or(|value| value.is_true()),
        }
    }

    /// The methods of its type.
    #[inline]
    pub fn methods(&self) -> &'static [Method] {
        match self {
            Self::List(list) => list.ty().methods,
            Self::Map(map) => map.ty().methods,
            Self::Object(object) => object.methods(),
            _ => &[],
        }
    }

    /// Go's `reflect.DeepEqual`: the types must match too, and a nil list is not an empty one.
    pub fn deep_equal(&self, other: &Self, meter: &Meter) -> Result<bool> {
        self.equal_at(other, meter, 0)
    }

    fn equal_at(&self, other: &Self, meter: &Meter, depth: usize) -> Result<bool> {
        meter.visit(depth)?;
        let all_equal = |left: &[Value], right: &[Value]| -> Result<bool> {
            for (a, b) in left.iter().zip(right) {
                if !a.equal_at(b, meter, depth + 1)? {
                    return Ok(false);
                }
            }
            Ok(left.len() == right.len())
        };
        let same_text = |a: &Str, b: &Str| meter.work(a.len().min(b.len()) / 256).map(|()| a == b);
        Ok(match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) | (Self::Int64(a), Self::Int64(b)) => a == b,
            (Self::Uint8(a), Self::Uint8(b)) => a == b,
            (Self::Uint64(a), Self::Uint64(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Complex(a, i), Self::Complex(b, j)) => a == b && i == j,
            (Self::Str(a), Self::Str(b)) => same_text(a, b)?,
            (Self::Bytes(a), Self::Bytes(b)) => same_text(a, b)?,
            (Self::List(a), Self::List(b)) if a.ty() == b.ty() && a.is_nil() == b.is_nil() => {
                a.address() == b.address() || (a.len() == b.len() && all_equal(a, b)?)
            }
            (Self::Map(a), Self::Map(b))
                if a.ty() == b.ty() && a.is_nil() == b.is_nil() && a.len() == b.len() =>
            {
                a.address() == b.address() || {
                    let _held = meter.inside(a.len())?;
                    let keys = a.keys();
                    meter.work(comparing(keys.iter()))?;
                    keys == b.keys() && all_equal(&a.values(), &b.values())?
                }
            }
            (Self::Object(a), Self::Object(b)) if a.type_name() == b.type_name() => {
                let parts = |object: &dyn Object| -> Vec<Value> {
                    let fields = object.fields().into_iter().map(|(_, value)| value);
                    fields
                        .chain(object.underlying())
                        .chain(object.string().map(Value::Str))
                        .collect()
                };
                all_equal(&parts(&***a), &parts(&***b))?
            }
            _ => false,
        })
    }

    /// A copy that shares no map with the original. Types are kept.
    pub fn deep_copy(&self, meter: &Meter) -> Result<Self> {
        self.copy_at(meter, 0)
    }

    fn copy_at(&self, meter: &Meter, depth: usize) -> Result<Self> {
        meter.visit(depth)?;
        Ok(match self {
            Self::List(list)
                if (list.ty() == ListType::STRINGS && !list.is_nil())
                    || list.iter().any(Self::is_container) =>
            {
                let _held = meter.holding(size_of_val(list.items()))?;
                let mut items = Vec::with_capacity(list.len());
                for item in list.iter() {
                    items.push(item.copy_at(meter, depth + 1)?);
                }
                List::typed(list.ty(), items).into()
            }
            Self::List(list) => {
                meter.work(list.len() / 8)?;
                self.clone()
            }
            Self::Map(map) if !map.is_nil() => {
                let _held = meter.inside(map.len())?;
                let mut entries = map.entries();
                meter.work(comparing(entries.iter().map(|(key, _)| key)))?;
                for (_, value) in &mut entries {
                    if value.is_container() {
                        *value = value.copy_at(meter, depth + 1)?;
                    }
                }
                Map::from_entries(entries).with_type(map.ty()).into()
            }
            other => other.clone(),
        })
    }

    /// Whether it can hold other values.
    #[inline]
    pub(crate) fn is_container(&self) -> bool {
        matches!(self, Self::List(_) | Self::Map(_) | Self::Object(_))
    }
}

/// The work of comparing each of these keys with another.
fn comparing<'a>(keys: impl Iterator<Item = &'a Str>) -> usize {
    keys.map(|key| key.len() / 64).sum()
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}

// Integers are left out on purpose: the caller must choose between `int` and `int64`.
value_from! {
    bool => Bool, f64 => Float, List => List, Map => Map,
    Str => Str, &Str => Str, &str => Str, String => Str, &[u8] => Str, Vec<u8> => Str,
}
