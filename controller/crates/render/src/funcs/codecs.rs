//! YAML, JSON and TOML. The plain forms hide a failure in their result; the `must` forms fail the render.

use gotemplate::Param::{Any, String as Text};
use gotemplate::{Function, Result, Str, Value};

use crate::codec::JsonStyle::{Compact, Pretty, Raw};
use crate::codec::{self, to_json, to_toml, to_yaml, to_yaml_pretty};

pub static FUNCTIONS: &[Function] = &[
    Function::new("toYaml", &[Any], |call, args| or_empty(to_yaml(args.any(0), call.meter))),
    Function::new("mustToYaml", &[Any], |call, args| {
        to_yaml(args.any(0), call.meter).map(Value::Str)
    }),
    Function::new("toYamlPretty", &[Any], |call, args| {
        or_empty(to_yaml_pretty(args.any(0), call.meter))
    }),
    Function::new("toJson", &[Any], |call, args| {
        or_empty(to_json(args.any(0), Compact, call.meter))
    }),
    Function::new("mustToJson", &[Any], |call, args| {
        to_json(args.any(0), Compact, call.meter).map(Value::Str)
    }),
    Function::new("toPrettyJson", &[Any], |call, args| {
        or_empty(to_json(args.any(0), Pretty, call.meter))
    }),
    Function::new("mustToPrettyJson", &[Any], |call, args| {
        to_json(args.any(0), Pretty, call.meter).map(Value::Str)
    }),
    Function::new("toRawJson", &[Any], |call, args| {
        to_json(args.any(0), Raw, call.meter).map(Value::Str)
    }),
    Function::new("toToml", &[Any], |call, args| match to_toml(args.any(0), call.meter) {
        // Helm panics on nil, where it has no error to print.
        Err(error) if !error.is_over_budget() && !args.any(0).is_nil() => {
            Ok(error.message().into())
        }
        result => result.map(Value::Str),
    }),
    Function::new("mustToToml", &[Any], |call, args| {
        to_toml(args.any(0), call.meter).map(Value::Str)
    }),
    Function::new("fromYaml", &[Text], |call, args| codec::from_yaml(args.str(0), call.meter)),
    Function::new("fromYamlArray", &[Text], |call, args| {
        codec::from_yaml_array(args.str(0), call.meter)
    }),
    Function::new("fromJson", &[Text], |call, args| codec::from_json(args.str(0), call.meter)),
    Function::new("fromJsonArray", &[Text], |call, args| {
        codec::from_json_array(args.str(0), call.meter)
    }),
    Function::new("mustFromJson", &[Text], |call, args| codec::parse_json(args.str(0), call.meter)),
    Function::new("fromToml", &[Text], |call, args| codec::from_toml(args.str(0), call.meter)),
];

fn or_empty(result: Result<Str>) -> Result<Value> {
    match result {
        Err(error) if error.is_over_budget() => Err(error),
        result => Ok(result.unwrap_or_default().into()),
    }
}
