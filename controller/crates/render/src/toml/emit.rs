//! Writing TOML.

use std::io::Write as _;

use gotemplate::{Map, Meter, Result, Str, Value};

use crate::json;
use crate::shape::{Shape, charge_text};

pub(crate) fn emit(value: &Value, meter: &Meter) -> Result<Vec<u8>> {
    let mut writer = Writer { out: Vec::new(), meter };
    match (class(value, meter)?, Shape::of(value)?) {
        (Class::Absent, _) if value.is_nil() => return Err("toml: cannot encode nil".into()),
        (Class::Absent, _) => {}
        (Class::Tables, _) => {
            return Err("toml: top-level values must be Go maps or structs".into());
        }
        (_, Shape::Map(entries) | Shape::Struct(entries)) => writer.table(&entries, b"", 0)?,
        _ => writer.inline(value, 0)?,
    }
    Ok(writer.out)
}

/// How a value is laid out under its key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Absent,
    Inline,
    Table,
    Tables,
}

fn class(value: &Value, meter: &Meter) -> Result<Class> {
    let Some(list) = value.as_list().filter(|list| !list.is_nil()) else {
        return flat_class(value);
    };
    meter.work(list.len() / 8)?;
    let mut all_tables = !list.is_empty();
    for item in list.iter() {
        match flat_class(item)? {
            Class::Absent => return Err("toml: cannot encode array with nil element".into()),
            class => all_tables &= class == Class::Table,
        }
    }
    Ok(if all_tables { Class::Tables } else { Class::Inline })
}

/// The class, without looking into a list.
fn flat_class(value: &Value) -> Result<Class> {
    Ok(match value {
        Value::Nil => Class::Absent,
        Value::List(list) if list.is_nil() => Class::Absent,
        Value::Map(map) if map.is_nil() => Class::Absent,
        Value::Map(_) => Class::Table,
        Value::Object(_) if matches!(Shape::of(value)?, Shape::Struct(_)) => Class::Table,
        _ => Class::Inline,
    })
}

/// The entries with their classes, tables last.
fn arranged<'e>(
    entries: &'e [(Str, Value)],
    meter: &Meter,
) -> Result<Vec<(&'e Str, &'e Value, Class)>> {
    let classified = entries.iter().map(|(key, value)| Ok((key, value, class(value, meter)?)));
    let mut arranged = classified.collect::<Result<Vec<_>>>()?;
    arranged.sort_by_key(|(.., class)| matches!(class, Class::Table | Class::Tables));
    Ok(arranged)
}

struct Writer<'a> {
    /// Bytes, because Go passes on text that is not UTF-8.
    out: Vec<u8>,
    meter: &'a Meter,
}

impl Writer<'_> {
    /// The body of the table whose dotted name, with a final dot, is `prefix`.
    fn table(&mut self, entries: &[(Str, Value)], prefix: &[u8], depth: usize) -> Result<()> {
        self.meter.visit(depth)?;
        let _held = self.meter.inside(entries.len())?;
        for (key, value, class) in arranged(entries, self.meter)? {
            charge_text(&self.out, key, self.meter)?;
            let (indent, key) = (b"  ".repeat(depth), key_text(key));
            let (tables, open, close) = match (class, value) {
                (Class::Absent, _) => continue,
                (Class::Inline, _) => {
                    self.out.extend([&indent, &key, &b" = "[..]].concat());
                    self.inline(value, depth + 1)?;
                    self.out.push(b'\n');
                    continue;
                }
                (_, Value::List(tables)) => (tables.items(), "[[", "]]"),
                _ => (std::slice::from_ref(value), "[", "]"),
            };
            for table in tables {
                self.meter.reserve(self.out.len() + prefix.len())?;
                if !self.out.is_empty() && (depth == 0 || class == Class::Tables) {
                    self.out.push(b'\n');
                }
                self.out.extend(
                    [&indent, open.as_bytes(), prefix, &key, close.as_bytes(), b"\n"].concat(),
                );
                if let Shape::Map(entries) | Shape::Struct(entries) = Shape::of(table)? {
                    self.table(&entries, &[prefix, &key, b"."].concat(), depth + 1)?;
                }
            }
        }
        Ok(())
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.meter.visit(depth)?;
        self.meter.reserve(self.out.len())?;
        let _held = self.meter.inside(value.as_map().map_or(0, Map::len))?;
        class(value, self.meter)?;
        match Shape::of(value)? {
            Shape::Null => {}
            Shape::Bool(flag) => _ = write!(self.out, "{flag}"),
            Shape::Int(int) => _ = write!(self.out, "{int}"),
            Shape::Float(float) => self.out.extend(float_text(float).bytes()),
            Shape::Time(time) => self.out.extend(time.iter()),
            Shape::Text(text) => {
                charge_text(&self.out, &text, self.meter)?;
                quote(&mut self.out, &text);
            }
            Shape::List(items) => {
                self.out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    self.out.extend((index > 0).then_some(b", ").into_iter().flatten());
                    self.inline(item, depth + 1)?;
                }
                self.out.push(b']');
            }
            Shape::Map(entries) | Shape::Struct(entries) => {
                self.out.push(b'{');
                for (index, (key, item, class)) in
                    arranged(&entries, self.meter)?.into_iter().enumerate()
                {
                    if class != Class::Absent {
                        charge_text(&self.out, key, self.meter)?;
                        self.out.extend(key_text(key).iter().chain(b" = "));
                        self.inline(item, depth + 1)?;
                        // Go leaves a stray comma when only null entries follow.
                        self.out.extend(
                            (index + 1 < entries.len()).then_some(b", ").into_iter().flatten(),
                        );
                    }
                }
                self.out.push(b'}');
            }
        }
        Ok(())
    }
}

fn float_text(float: f64) -> String {
    if !float.is_finite() {
        return float.to_string().to_lowercase();
    }
    let text = json::shortest_float(float, b'g');
    if text.contains(['.', 'e']) { text } else { text + ".0" }
}

fn key_text(key: &Str) -> Vec<u8> {
    let mut text = Vec::new();
    if !key.is_empty() && key.iter().copied().all(is_bare_key_byte) {
        text.extend(key.iter());
    } else {
        quote(&mut text, key);
    }
    text
}

fn is_bare_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

fn quote(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for &byte in text {
        match memchr::memchr(byte, b"\"\\\x08\t\n\x0c\r") {
            Some(index) => out.extend([b'\\', b"\"\\btnfr"[index]]),
            None if byte.is_ascii_control() => _ = write!(out, "\\u{byte:04x}"),
            None => out.push(byte),
        }
    }
    out.push(b'"');
}
