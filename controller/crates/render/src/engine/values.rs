//! The Go type of `.Values`, `.Template` and the top-level `.`, whose methods hide keys of the same names.

use gotemplate::{Args, Element, Error, Map, MapType, Meter, Method, Param, Result, Value};

use crate::codec;

pub(super) static TYPE: MapType = MapType {
    name: "common.Values",
    element: Element::Any,
    methods: &[
        Method::new("AsMap", &[], as_map),
        Method::new("Encode", &[Param::Named("io.Writer")], |_, _, _| Ok(Value::Nil)),
        Method::new("PathValue", &[Param::String], path_value),
        Method::new("Table", &[Param::String], |values, args, _| {
            let table =
                table(&receiver(values), args.str(0)).ok_or("the path does not lead to a map")?;
            Ok(table.with_type(&TYPE).into())
        }),
        Method::new("YAML", &[], |values, _, meter| {
            Ok([&codec::to_yaml(values, meter)?[..], b"\n"].concat().into())
        }),
    ],
};

/// The map at a dotted path.
pub(super) fn table(values: &Map, path: &[u8]) -> Option<Map> {
    path.split(|byte| *byte == b'.')
        .try_fold(values.clone(), |map, key| map.get(key)?.as_map().filter(is_table).cloned())
}

fn is_table(map: &&Map) -> bool {
    map.ty().element == Element::Any
}

fn receiver(values: &Value) -> Map {
    values.as_map().cloned().unwrap_or_default()
}

fn as_map(values: &Value, _: Args<'_>, _: &Meter) -> Result<Value> {
    let values = receiver(values);
    Ok(if values.is_empty() { Map::new() } else { values.with_type(MapType::ANY) }.into())
}

/// The value at a dotted path, which must not be a plain map.
fn path_value(values: &Value, args: Args<'_>, _: &Meter) -> Result<Value> {
    let path = args.str(0);
    let value = match memchr::memrchr(b'.', path) {
        Some(dot) => {
            table(&receiver(values), &path[..dot]).and_then(|table| table.get(&path[dot + 1..]))
        }
        None => receiver(values).get(path).filter(|_| !path.is_empty()),
    };
    let is_leaf = |value: &Value| value.as_map().is_none_or(|map| map.ty() != MapType::ANY);
    value.filter(is_leaf).ok_or_else(|| Error::new("the path does not lead to a value"))
}
