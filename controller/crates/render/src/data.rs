//! The plain tree that YAML and JSON are read into. Threads can share it, and a render copies it into template values.

use gotemplate::{List, Map, Meter, Str, Value};

/// How deep lists and maps may nest in anything that is read. Real CRDs stay under 50.
pub(crate) const MAX_DEPTH: usize = 200;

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
}

pub(crate) fn table_to_map(table: &Table, meter: &Meter) -> gotemplate::Result<Map> {
    meter.work(table.len())?;
    table.try_map(|data| data.to_value(meter)).map(Map::from)
}

/// Lays `top` over `base` as a later `-f` does: maps are merged, and anything else, null included, replaces.
pub(crate) fn overlay(base: &mut Table, top: Table) {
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
