//! Writing TOML.

use std::fmt::Write as _;

use gotemplate::{Meter, Result, Str, Value};

use crate::codec::{Shape, charge_text};
use crate::json;

pub(crate) fn emit(value: &Value, meter: &Meter) -> Result<String> {
    let mut writer = Writer { out: String::new(), meter };
    match (class(value)?, Shape::of(value)?) {
        (Class::Absent, _) if value.is_nil() => return Err("toml: cannot encode nil".into()),
        (Class::Absent, _) => {}
        (Class::Tables, _) => {
            return Err("toml: top-level values must be Go maps or structs".into());
        }
        (_, Shape::Map(entries) | Shape::Struct(entries)) => writer.table(&entries, "", 0)?,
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

fn class(value: &Value) -> Result<Class> {
    let Some(list) = value.as_list().filter(|list| !list.is_nil()) else {
        return flat_class(value);
    };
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
fn arranged(entries: &[(Str, Value)]) -> Result<Vec<(&Str, &Value, Class)>> {
    let classified = entries.iter().map(|(key, value)| Ok((key, value, class(value)?)));
    let mut arranged = classified.collect::<Result<Vec<_>>>()?;
    arranged.sort_by_key(|(.., class)| matches!(class, Class::Table | Class::Tables));
    Ok(arranged)
}

struct Writer<'a> {
    out: String,
    meter: &'a Meter,
}

impl Writer<'_> {
    /// The body of the table whose dotted name, with a final dot, is `prefix`.
    fn table(&mut self, entries: &[(Str, Value)], prefix: &str, depth: usize) -> Result<()> {
        self.meter.visit(depth)?;
        self.meter.work(entries.len())?;
        for (key, value, class) in arranged(entries)? {
            charge_text(&self.out, key, self.meter)?;
            let (indent, key) = ("  ".repeat(depth), key_text(key));
            let (tables, open, close) = match (class, value) {
                (Class::Absent, _) => continue,
                (Class::Inline, _) => {
                    _ = write!(self.out, "{indent}{key} = ");
                    self.inline(value, depth + 1)?;
                    self.out.push('\n');
                    continue;
                }
                (_, Value::List(tables)) => (tables.items(), "[[", "]]"),
                _ => (std::slice::from_ref(value), "[", "]"),
            };
            for table in tables {
                self.meter.reserve(self.out.len() + prefix.len())?;
                if !self.out.is_empty() && (depth == 0 || class == Class::Tables) {
                    self.out.push('\n');
                }
                _ = writeln!(self.out, "{indent}{open}{prefix}{key}{close}");
                if let Shape::Map(entries) | Shape::Struct(entries) = Shape::of(table)? {
                    self.table(&entries, &format!("{prefix}{key}."), depth + 1)?;
                }
            }
        }
        Ok(())
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.meter.visit(depth)?;
        self.meter.reserve(self.out.len())?;
        class(value)?;
        match Shape::of(value)? {
            Shape::Null => {}
            Shape::Bool(flag) => _ = write!(self.out, "{flag}"),
            Shape::Int(int) => _ = write!(self.out, "{int}"),
            Shape::Float(float) => self.out.push_str(&float_text(float)),
            Shape::Time(time) => self.out.push_str(&time.to_text()),
            Shape::Text(text) => {
                charge_text(&self.out, &text, self.meter)?;
                quote(&mut self.out, &text);
            }
            Shape::List(items) => {
                self.out.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.out.extend((index > 0).then_some(", "));
                    self.inline(item, depth + 1)?;
                }
                self.out.push(']');
            }
            Shape::Map(entries) | Shape::Struct(entries) => {
                self.out.push('{');
                for (index, (key, item, class)) in arranged(&entries)?.into_iter().enumerate() {
                    if class != Class::Absent {
                        charge_text(&self.out, key, self.meter)?;
                        _ = write!(self.out, "{} = ", key_text(key));
                        self.inline(item, depth + 1)?;
                        // Go leaves a stray comma when only null entries follow.
                        self.out.extend((index + 1 < entries.len()).then_some(", "));
                    }
                }
                self.out.push('}');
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

fn key_text(key: &Str) -> String {
    let mut text = String::new();
    if !key.is_empty() && key.iter().copied().all(super::is_bare_key_byte) {
        text.push_str(&key.to_text());
    } else {
        quote(&mut text, key);
    }
    text
}

fn quote(out: &mut String, text: &[u8]) {
    out.push('"');
    for c in json::lossy(text).chars() {
        match "\"\\\x08\t\n\x0c\r".find(c) {
            Some(index) => out.extend(['\\', char::from(b"\"\\btnfr"[index])]),
            None if c.is_ascii_control() => _ = write!(out, "\\u{:04x}", u32::from(c)),
            None => out.push(c),
        }
    }
    out.push('"');
}
