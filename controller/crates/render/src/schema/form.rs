//! The forms that the value of a keyword may have to take.

use gotemplate::{Result, Str};

use super::compile::Draft;
use super::format;
use crate::data::{Data, Table};

const TYPES: [&str; 7] = ["null", "boolean", "object", "array", "number", "string", "integer"];

pub(super) fn types(value: &Data) -> Result<Vec<&'static str>> {
    let names = list(value).unwrap_or(std::slice::from_ref(value));
    let is_named =
        |known: &&str| names.iter().any(|name| matches!(name, Data::Text(name) if name == known));
    let types: Vec<_> = TYPES.into_iter().filter(is_named).collect();
    if types.is_empty() || types.len() != names.len() {
        return Err(format!("must be one or more of {}", TYPES.join(", ")).into());
    }
    Ok(types)
}

pub(super) fn text(value: &Data) -> Result<&Str> {
    if let Data::Text(text) = value { Ok(text) } else { Err("must be a string".into()) }
}

pub(super) fn flag(value: &Data) -> Result<bool> {
    if let Data::Bool(flag) = value { Ok(*flag) } else { Err("must be true or false".into()) }
}

pub(super) fn number(value: &Data) -> Result<f64> {
    if let Data::Float(number) = value { Ok(*number) } else { Err("must be a number".into()) }
}

pub(super) fn count(value: &Data) -> Result<f64> {
    number(value)
        .ok()
        .filter(|n| *n >= 0.0 && n.fract() == 0.0)
        .ok_or_else(|| "must be a count".into())
}

pub(super) fn list(value: &Data) -> Result<&[Data]> {
    if let Data::List(items) = value { Ok(items) } else { Err("must be an array".into()) }
}

pub(super) fn map(value: &Data) -> Result<&Table> {
    if let Data::Map(table) = value { Ok(table) } else { Err("must be an object".into()) }
}

pub(super) fn address(value: &Data) -> Result<&Str> {
    let address = Some(text(value)?).filter(|text| format::is_uri_reference(&text.to_text()));
    Ok(address.ok_or("must be an address")?)
}

pub(super) fn anchor(value: &Data, draft: Draft) -> Result<()> {
    let is_2019 = draft == Draft::V2019;
    let may_start = |byte: &u8| byte.is_ascii_alphabetic() || (*byte == b'_' && !is_2019);
    let may_follow = |byte: &u8| {
        byte.is_ascii_alphanumeric() || b"-._".contains(byte) || (*byte == b':' && is_2019)
    };
    match text(value)?.split_first() {
        Some((first, rest)) if may_start(first) && rest.iter().all(may_follow) => Ok(()),
        _ => Err("must be a letter, and then letters, digits, -, . or _".into()),
    }
}
