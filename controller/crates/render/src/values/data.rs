//! Values at rest: a plain tree that threads can share. A render works on its own copy, as template values.

use gotemplate::{List, Map, Meter, Str, Value};
use serde_json::Value as Json;

use crate::json;
use crate::yaml::{self, MAX_DEPTH, Node, Scalar, View};

pub(crate) type Table = gotemplate::Table<Data>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Data {
    Null,
    Bool(bool),
    /// Only `--set` makes these. Every number in YAML or JSON is a float.
    Int(i64),
    Float(f64),
    Text(Str),
    List(Vec<Data>),
    Map(Table),
}

impl Data {
    pub(crate) fn from_yaml(node: Node<'_>) -> Result<Data, yaml::Error> {
        Ok(match node.view()? {
            View::Scalar(Scalar::Null) => Data::Null,
            View::Scalar(Scalar::Bool(flag)) => Data::Bool(*flag),
            View::Scalar(Scalar::Int(int)) => Data::Float(*int as f64),
            View::Scalar(Scalar::Uint(int)) => Data::Float(*int as f64),
            View::Scalar(Scalar::Float(float)) => Data::Float(*float),
            View::Scalar(Scalar::Text(text)) => Data::Text(Str::from(&**text)),
            View::List(members) => {
                Data::List(members.map(Data::from_yaml).collect::<Result<_, _>>()?)
            }
            View::Map(entries) => Data::Map(table_from_yaml(&entries)?),
        })
    }

    /// `None` if it nests too deep.
    pub(super) fn from_json(json: &Json, depth: usize) -> Option<Data> {
        let nested = |json| Data::from_json(json, depth + 1);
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

    pub(crate) fn to_value(&self, meter: &Meter) -> gotemplate::Result<Value> {
        Ok(match self {
            Data::Null => Value::Nil,
            Data::Bool(flag) => Value::Bool(*flag),
            Data::Int(int) => Value::Int64(*int),
            Data::Float(float) => Value::Float(*float),
            Data::Text(text) => Value::Str(text.clone()),
            Data::List(items) => {
                meter.work(items.len())?;
                items.iter().map(|item| item.to_value(meter)).collect::<Result<List, _>>()?.into()
            }
            Data::Map(table) => table_to_map(table, meter)?.into(),
        })
    }

    fn to_json(&self) -> Json {
        match self {
            Data::Null => Json::Null,
            Data::Bool(flag) => Json::Bool(*flag),
            Data::Int(int) => Json::from(*int),
            Data::Float(float) => json::number(*float),
            Data::Text(text) => json::lossy(text).into(),
            Data::List(items) => items.iter().map(Data::to_json).collect(),
            Data::Map(table) => table_to_json(table),
        }
    }
}

pub(super) fn table_from_yaml(
    entries: &[(impl AsRef<str>, Node<'_>)],
) -> Result<Table, yaml::Error> {
    let mut table = Vec::with_capacity(entries.len());
    for (key, node) in entries {
        table.push((key.as_ref().into(), Data::from_yaml(*node)?));
    }
    Ok(Table::from_entries(table))
}

pub(super) fn table_to_map(table: &Table, meter: &Meter) -> gotemplate::Result<Map> {
    meter.work(table.len())?;
    table.try_map(|data| data.to_value(meter)).map(Map::from)
}

pub(super) fn table_to_json(table: &Table) -> Json {
    table.iter().map(|(key, data)| (json::lossy(key), data.to_json())).collect()
}

/// Lays `top` over `base` as a later `-f` does: maps are merged, and anything else, null included, replaces.
pub(super) fn overlay(base: &mut Table, top: Table) {
    if base.is_empty() {
        *base = top;
        return;
    }
    for (key, new) in top.into_entries() {
        match (base.get_mut(&key), new) {
            (Some(Data::Map(old)), Data::Map(new)) => overlay(old, new),
            (_, new) => _ = base.insert(key, new),
        }
    }
}
