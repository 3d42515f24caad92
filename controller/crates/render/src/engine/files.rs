//! `.Files`: a map from path to bytes, with methods.

use data_encoding::BASE64;
use gotemplate::{Args, Element, List, Map, MapType, Meter, Method, Param, Result, Str, Value};

use super::glob::Glob;
use crate::codec;

const PATH: &[Param] = &[Param::String];

static TYPE: MapType = MapType {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Method::new("Get", PATH, |files, args, _| {
            Ok(content(files, args).unwrap_or_default().into())
        }),
        Method::new("GetBytes", PATH, |files, args, _| {
            Ok(Value::bytes(content(files, args).unwrap_or_default()))
        }),
        Method::new("Glob", PATH, glob),
        Method::new("Lines", PATH, lines),
        Method::new("AsConfig", &[], |files, _, meter| {
            by_base_name(files, meter, |data| data.clone())
        }),
        Method::new("AsSecrets", &[], |files, _, meter| {
            by_base_name(files, meter, |data| BASE64.encode(data).into())
        }),
    ],
};

pub(super) fn to_value(files: &[(Str, Str)]) -> Value {
    files
        .iter()
        .map(|(name, data)| (name, Value::bytes(data)))
        .collect::<Map>()
        .with_type(&TYPE)
        .into()
}

fn entries(files: &Value) -> Vec<(Str, Value)> {
    files.as_map().map(Map::entries).unwrap_or_default()
}

fn content(files: &Value, args: Args<'_>) -> Option<Str> {
    if let Value::Bytes(data) = files.as_map()?.get(args.str(0))? {
        Some(Str::clone(&data))
    } else {
        None
    }
}

/// A pattern that is not valid matches every file.
fn glob(files: &Value, args: Args<'_>, meter: &Meter) -> Result<Value> {
    meter.work(args.str(0).len())?;
    meter.reserve_values(2 * args.str(0).len())?;
    let glob = Glob::parse(&args.str(0).to_text());
    let mut found = Vec::new();
    for (name, data) in entries(files) {
        if glob.as_ref().map_or_else(
            || meter.work(1).map(|()| true),
            |glob| glob.matches(&name.to_text(), meter),
        )? {
            found.push((name, data));
        }
    }
    Ok(Map::from_entries(found).with_type(&TYPE).into())
}

fn lines(files: &Value, args: Args<'_>, meter: &Meter) -> Result<Value> {
    let Some(data) = content(files, args) else { return Ok(List::strings::<Str>([]).into()) };
    if data.is_empty() {
        return Err("Lines cannot read an empty file".into());
    }
    let text = data.strip_suffix(b"\n").unwrap_or(&data);
    meter.work(text.len() / 64)?;
    meter.reserve_values(memchr::memchr_iter(b'\n', text).count())?;
    Ok(List::strings(text.split(|byte| *byte == b'\n').map(|line| data.share(line))).into())
}

/// The files as a YAML map. Where base names collide Helm picks at random; here the last path wins.
fn by_base_name(files: &Value, meter: &Meter, encode: fn(&Str) -> Str) -> Result<Value> {
    let mut encoded = Vec::new();
    for (name, data) in entries(files) {
        let Value::Bytes(data) = data else { continue };
        meter.work(1 + data.len() / 64)?;
        meter.reserve(data.len())?;
        let base_name = name.slice(memchr::memrchr(b'/', &name).map_or(0, |slash| slash + 1)..);
        encoded.push((base_name, encode(&data).into()));
    }
    match codec::to_yaml(&Map::from_entries(encoded).into(), meter) {
        Err(error) if error.is_over_budget() => Err(error),
        yaml => Ok(yaml.unwrap_or_default().into()),
    }
}
