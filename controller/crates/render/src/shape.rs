//! What the JSON, YAML and TOML writers share: a view of a template value one level at a time, and the cost of text.

use data_encoding::BASE64;
use gotemplate::{Error, List, Meter, Object, Result, Str, Value};

pub(crate) enum Shape {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Str),
    /// A time in RFC 3339, for the formats that have such a type.
    Time(Str),
    List(List),
    /// Sorted by key bytes.
    Map(Vec<(Str, Value)>),
    /// In declared order.
    Struct(Vec<(Str, Value)>),
}

impl Shape {
    /// The value as `encoding/json` sees it. Never a `Time`.
    pub(crate) fn for_json(value: &Value) -> Result<Shape> {
        Ok(match value {
            Value::Float(float) if !float.is_finite() => {
                let name = if float.is_nan() {
                    "NaN"
                } else if *float > 0.0 {
                    "+Inf"
                } else {
                    "-Inf"
                };
                return Err(Error::new(format_args!("json: unsupported value: {name}")));
            }
            Value::Bytes(bytes) => Shape::Text(BASE64.encode(bytes.as_bytes()).into()),
            Value::List(list) if list.is_nil() => Shape::Null,
            Value::Map(map) if map.is_nil() => Shape::Null,
            Value::Object(object) => match object.marshal().or_else(|| object.underlying()) {
                Some(inner) => Shape::for_json(&inner)?,
                None => Shape::exported(&***object),
            },
            _ => Shape::of(value)?,
        })
    }

    /// The value as an encoder that knows nothing of JSON sees it.
    pub(crate) fn of(value: &Value) -> Result<Shape> {
        Ok(match value {
            Value::Nil => Shape::Null,
            Value::Bool(flag) => Shape::Bool(*flag),
            Value::Int(int) | Value::Int64(int) => Shape::Int((*int).into()),
            Value::Uint8(int) => Shape::Int((*int).into()),
            Value::Uint64(int) => Shape::Int((*int).into()),
            Value::Float(float) => Shape::Float(*float),
            Value::Complex(..) => return Err("unsupported type: complex128".into()),
            Value::Str(text) => Shape::Text(text.clone()),
            Value::Bytes(bytes) => Shape::List(bytes.iter().copied().map(Value::Uint8).collect()),
            Value::List(list) => Shape::List(list.clone()),
            Value::Map(map) => Shape::Map(map.entries()),
            Value::Object(object) => {
                match (object.type_name(), object.marshal(), object.underlying()) {
                    ("time.Time", Some(Value::Str(text)), _) => Shape::Time(text),
                    ("time.Duration", ..) => Shape::Text(object.string().unwrap_or_default()),
                    (_, Some(Value::Str(text)), _) => Shape::Text(text),
                    (.., Some(inner)) => Shape::of(&inner)?,
                    _ => Shape::exported(&***object),
                }
            }
        })
    }

    /// Hidden fields start in lower case, but so do the fields of what [`Object::marshal`] gives.
    fn exported(object: &dyn Object) -> Shape {
        let hidden = |name: &str| name.starts_with(|c: char| c.is_ascii_lowercase());
        let mut fields = object.fields();
        if !fields.iter().all(|(name, _)| hidden(name)) {
            fields.retain(|(name, _)| !hidden(name));
        }
        Shape::Struct(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

/// Counts a string that is about to be escaped onto `out`, where a byte may become six.
pub(crate) fn charge_text(out: &impl AsRef<[u8]>, text: &[u8], meter: &Meter) -> Result<()> {
    meter.work(text.len() / 16)?;
    let escapes = if text.len() < 4096 {
        0
    } else {
        text.iter().filter(|b| !b.is_ascii_alphanumeric()).count()
    };
    meter.reserve(out.as_ref().len() + text.len() + 5 * escapes)
}
