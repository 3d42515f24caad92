//! JSON as Go's `encoding/json` reads and writes it.

mod convert;
mod emit;
mod parse;

use std::borrow::Cow;

pub(crate) use convert::{serde_to_data, serde_to_value, table_to_serde, value_to_serde};
pub(crate) use emit::{Style, emit, float_text, quote};
pub(crate) use parse::{parse, parse_counting, parse_prefix};

/// Bytes as text, with U+FFFD for each byte that is not UTF-8. Rust's own conversion gives fewer of them.
pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let parts = bytes.utf8_chunks().flat_map(|chunk| {
            chunk.valid().chars().chain(chunk.invalid().iter().map(|_| '\u{fffd}'))
        });
        Cow::Owned(parts.collect())
    })
}

/// A float as it reads after a trip through JSON text: an integer if it is whole and fits.
pub(crate) fn number(float: f64) -> serde_json::Value {
    match float.fract() == 0.0 {
        true if float.abs() < 1e15 => (float as i64).into(),
        true => float_text(float).parse::<i64>().map_or(float.into(), Into::into),
        false => float.into(),
    }
}

/// A float as Go's `strconv` prints it with this verb and the fewest digits.
pub(crate) fn shortest_float(float: f64, verb: u8) -> String {
    let mut text = Vec::new();
    gotemplate::strconv::format_float(&mut text, float, verb, None);
    String::from_utf8(text).unwrap_or_default()
}
