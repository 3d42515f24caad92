//! Template values to and from YAML, JSON and TOML.
//!
//! An error's message is Go's where Helm's functions turn it into output. An error that
//! [is over budget](gotemplate::Error::is_over_budget) must never become output.

#[cfg(test)]
mod tests;

use gotemplate::{Error, List, ListType, Map, Meter, Result, Str, Value};

pub(crate) use crate::json::Style as JsonStyle;
use crate::yaml::{self, Dialect};
use crate::{json, toml};

/// `mustToYaml`: no final line feed.
pub(crate) fn to_yaml(value: &Value, meter: &Meter) -> Result<Str> {
    yaml::emit(value, Dialect::Standard, meter).map(Str::from)
}

/// `toYamlPretty`: no final line feed.
pub(crate) fn to_yaml_pretty(value: &Value, meter: &Meter) -> Result<Str> {
    yaml::emit(value, Dialect::Pretty, meter).map(Str::from)
}

/// `mustToJson`, `mustToPrettyJson` or `mustToRawJson`.
pub(crate) fn to_json(value: &Value, style: JsonStyle, meter: &Meter) -> Result<Str> {
    json::emit(value, style, meter).map(Str::from)
}

/// `mustToToml`.
pub(crate) fn to_toml(value: &Value, meter: &Meter) -> Result<Str> {
    toml::emit(value, meter).map(Str::from)
}

/// `mustFromJson`: any JSON value.
pub(crate) fn parse_json(text: &[u8], meter: &Meter) -> Result<Value> {
    meter.work(text.len() / 8)?;
    // Each byte that is not UTF-8 becomes three.
    meter.reserve(3 * text.len())?;
    json::parse(text).map_err(|error| Error::new(error.as_in_go))?.to_value(meter)
}

/// `fromJson`. A fault in the text becomes the entry `Error`, so this fails only over budget.
pub(crate) fn from_json(text: &[u8], meter: &Meter) -> Result<Value> {
    map_or_error(parse_json(text, meter), Map::nil(), "")
}

/// `fromJsonArray`. A fault in the text becomes the only item, so this fails only over budget.
pub(crate) fn from_json_array(text: &[u8], meter: &Meter) -> Result<Value> {
    list_or_error(parse_json(text, meter), List::nil(ListType::ANY), "")
}

/// `fromYaml`. A fault in the text becomes the entry `Error`, so this fails only over budget.
pub(crate) fn from_yaml(text: &[u8], meter: &Meter) -> Result<Value> {
    map_or_error(parse_yaml(text, meter), Map::new(), YAML_MISMATCH)
}

/// `fromYamlArray`. A fault in the text becomes the only item, so this fails only over budget.
pub(crate) fn from_yaml_array(text: &[u8], meter: &Meter) -> Result<Value> {
    list_or_error(parse_yaml(text, meter), List::new(Vec::new()), YAML_MISMATCH)
}

/// `fromToml`. A fault in the text becomes the entry `Error`, so this fails only over budget.
pub(crate) fn from_toml(text: &[u8], meter: &Meter) -> Result<Value> {
    map_or_error(toml::parse(text, meter), Map::new(), "")
}

const YAML_MISMATCH: &str = "error unmarshaling JSON: while decoding JSON: ";

fn parse_yaml(text: &[u8], meter: &Meter) -> Result<Value> {
    let fault = |error: yaml::Error| {
        Error::new(format_args!("error converting YAML to JSON: {}", error.as_in_go(text)))
    };
    meter.work(text.len() / 8)?;
    let document = yaml::Document::parse(text).map_err(fault)?;
    meter.reserve(document.weight())?;
    document.root().to_data().map_err(fault)?.to_value(meter)
}

fn map_or_error(parsed: Result<Value>, for_null: Map, prefix: &str) -> Result<Value> {
    shaped_or_error(parsed, for_null.into(), prefix, |message| {
        Map::from_iter([("Error", message)]).into()
    })
}

fn list_or_error(parsed: Result<Value>, for_null: List, prefix: &str) -> Result<Value> {
    shaped_or_error(parsed, for_null.into(), prefix, |message| List::new(vec![message]).into())
}

/// The parsed value if it is of the same kind as `for_null`, or else a message wrapped in that kind.
fn shaped_or_error(
    parsed: Result<Value>,
    for_null: Value,
    prefix: &str,
    wrap: fn(Value) -> Value,
) -> Result<Value> {
    let found = match parsed {
        Err(error) if error.is_over_budget() => return Err(error),
        Err(error) => return Ok(wrap(error.message().into())),
        Ok(Value::Nil) => return Ok(for_null),
        Ok(value) if value.kind() == for_null.kind() => return Ok(value),
        Ok(Value::Map(_)) => "object",
        Ok(Value::List(_)) => "array",
        Ok(Value::Str(_)) => "string",
        Ok(Value::Bool(_)) => "bool",
        Ok(_) => "number",
    };
    let wanted = for_null.type_name();
    Ok(wrap(
        format!("{prefix}json: cannot unmarshal {found} into Go value of type {wanted}").into(),
    ))
}
