//! Conversions to and from `serde_json`, in which the crate's callers hold values and objects.

use gotemplate::{Meter, Result, Value};
use serde_json::Value as Json;

use super::{lossy, number};
use crate::data::{Data, MAX_DEPTH, Table};
use crate::shape::Shape;

/// An object as `lookup` gives it: whole numbers are `int64`.
pub(crate) fn serde_to_value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or(Value::Float(number.as_f64().unwrap_or(0.0)), Value::Int64)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(serde_to_value).collect()),
        Json::Object(entries) => {
            Value::Map(entries.iter().map(|(key, item)| (&**key, serde_to_value(item))).collect())
        }
    }
}

/// The value as `serde_json` would read what `toJson` writes.
pub(crate) fn value_to_serde(value: &Value, meter: &Meter, depth: usize) -> Result<Json> {
    meter.visit(depth)?;
    let nested = |value| value_to_serde(value, meter, depth + 1);
    let shape = Shape::for_json(value)?;
    Ok(match &shape {
        Shape::Null => Json::Null,
        Shape::Bool(flag) => Json::Bool(*flag),
        Shape::Int(int) => serde_json::Number::from_i128(*int).map_or(Json::Null, Json::Number),
        Shape::Float(float) => number(*float),
        Shape::Text(text) | Shape::Time(text) => lossy(text).into(),
        Shape::List(items) => items.iter().map(nested).collect::<Result<_>>()?,
        Shape::Map(entries) | Shape::Struct(entries) => entries
            .iter()
            .map(|(key, item)| Ok((lossy(key), nested(item)?)))
            .collect::<Result<_>>()?,
    })
}

/// JSON as Helm reads values, where every number is a float. Gives `None` if it nests too deep.
pub(crate) fn serde_to_data(json: &Json, depth: usize) -> Option<Data> {
    let nested = |json| serde_to_data(json, depth + 1);
    Some(match json {
        _ if depth > MAX_DEPTH => return None,
        Json::Null => Data::Null,
        Json::Bool(flag) => Data::Bool(*flag),
        Json::Number(number) => Data::Float(number.as_f64()?),
        Json::String(text) => Data::Text(text.as_str().into()),
        Json::Array(items) => Data::List(items.iter().map(nested).collect::<Option<_>>()?),
        Json::Object(entries) => {
            let entries =
                entries.iter().map(|(key, item)| Some((key.as_str().into(), nested(item)?)));
            Data::Map(entries.collect::<Option<_>>()?)
        }
    })
}

/// Values as a release record holds them.
pub(crate) fn table_to_serde(table: &Table) -> Json {
    table.iter().map(|(key, data)| (lossy(key), data_to_serde(data))).collect()
}

fn data_to_serde(data: &Data) -> Json {
    match data {
        Data::Null => Json::Null,
        Data::Bool(flag) => Json::Bool(*flag),
        Data::Int(int) => Json::from(*int),
        Data::Float(float) => number(*float),
        Data::Text(text) => lossy(text).into(),
        Data::List(items) => items.iter().map(data_to_serde).collect(),
        Data::Map(table) => table_to_serde(table),
    }
}
