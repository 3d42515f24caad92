//! `eq` and `lt`. Integers of any type compare with each other; otherwise the kinds must match.

use std::rc::Rc;

use crate::{Error, Kind, Meter, Result, Value};

pub(super) fn equal(left: &Value, right: &Value) -> Result<bool> {
    let is_nil = |value: &Value| match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        other => other.is_nil(),
    };
    if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer()) {
        return Ok(a == b);
    }
    Ok(match (left, right) {
        (Value::Str(a), Value::Str(b)) => a == b,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Float(a), Value::Float(b)) => a == b,
        (Value::Complex(a, i), Value::Complex(b, j)) => a == b && i == j,
        (Value::Nil, other) | (other, Value::Nil) => is_nil(other),
        _ if left.kind() != right.kind() => return Err(incomparable(left, right)),
        _ if is_nil(left) || is_nil(right) => is_nil(left) == is_nil(right),
        (Value::Object(a), Value::Object(b)) if a.kind() == Kind::Pointer => Rc::ptr_eq(a, b),
        (Value::Object(_), Value::Object(_)) => left.deep_equal(right, &Meter::default())?,
        _ => return Err(incomparable(left, right)),
    })
}

pub(super) fn less(left: &Value, right: &Value) -> Result<bool> {
    match (left, right) {
        (Value::Str(a), Value::Str(b)) => Ok(a < b),
        (Value::Float(a), Value::Float(b)) => Ok(a < b),
        _ => left
            .as_integer()
            .zip(right.as_integer())
            .map(|(a, b)| a < b)
            .ok_or_else(|| incomparable(left, right)),
    }
}

pub(super) fn less_or_equal(left: &Value, right: &Value) -> Result<bool> {
    Ok(less(left, right)? || equal(left, right)?)
}

#[cold]
fn incomparable(left: &Value, right: &Value) -> Error {
    Error::new(format!("cannot compare {} with {}", left.type_name(), right.type_name()))
}
