//! Walks a value, applying one [`Spec`] to every scalar in it.

use std::io::Write;

use super::{Spec, scalar};
use crate::{Kind, Meter, Object, Result, Value};

/// Printed for every pointer, so that output never depends on the allocator.
const ADDRESS: i128 = 0xc0_0000_0000;

pub(super) struct Printer<'a> {
    pub out: &'a mut Vec<u8>,
    pub meter: &'a Meter,
}

impl Printer<'_> {
    /// Prints an operand of a print call.
    pub fn argument(&mut self, value: &Value, spec: Spec) -> Result<()> {
        match (value, spec.verb) {
            (Value::Nil, 'v' | 'T') => scalar::word(self.out, b"<nil>", spec),
            (Value::Nil, _) => self.bad_verb(value, spec, 0)?,
            (_, 'T') => drop(scalar::string(
                self.out,
                value.type_name().as_bytes(),
                Spec { verb: 's', ..spec },
            )),
            (_, 'p') if matches!(value.kind(), Kind::Map | Kind::Slice | Kind::Pointer) => {
                self.address(spec)
            }
            (Value::Bytes(_), _) => self.value(value, spec, 0)?,
            (_, 'p' | 'w') => self.bad_verb(value, spec, 0)?,
            _ => self.value(value, spec, 0)?,
        }
        Ok(())
    }

    /// Prints `type=value`.
    pub fn typed(&mut self, value: &Value, spec: Spec, depth: usize) -> Result<()> {
        self.text(value.type_name());
        if value.is_nil() {
            return Ok(());
        }
        self.text("=");
        self.value(value, spec, depth)
    }

    fn bad_verb(&mut self, value: &Value, spec: Spec, depth: usize) -> Result<()> {
        let _ = write!(self.out, "%!{}(", spec.verb);
        self.typed(value, Spec { verb: 'v', raw: true, ..spec }, depth)?;
        self.text(")");
        Ok(())
    }

    fn value(&mut self, value: &Value, spec: Spec, depth: usize) -> Result<()> {
        self.meter.visit(depth)?;
        if self.try_value(value, spec, depth)? { Ok(()) } else { self.bad_verb(value, spec, 0) }
    }

    /// False if the verb does not suit the value.
    fn try_value(&mut self, value: &Value, spec: Spec, depth: usize) -> Result<bool> {
        let padding = spec.width + spec.precision.unwrap_or(0);
        self.meter.work(padding / 16)?;
        self.meter.reserve(self.out.len() + padding)?;
        match value {
            Value::Nil => self.text(if spec.go_syntax { "interface {}(nil)" } else { "<nil>" }),
            Value::Bool(_) if !matches!(spec.verb, 'v' | 't') => return Ok(false),
            Value::Bool(value) => {
                scalar::word(self.out, if *value { b"true" } else { b"false" }, spec)
            }
            Value::Int(n) | Value::Int64(n) => {
                return Ok(scalar::integer(self.out, (*n).into(), true, spec));
            }
            Value::Uint8(n) => return Ok(scalar::integer(self.out, (*n).into(), false, spec)),
            Value::Uint64(n) => return Ok(scalar::integer(self.out, (*n).into(), false, spec)),
            Value::Float(number) => return Ok(scalar::float(self.out, *number, spec)),
            Value::Complex(real, imaginary) => {
                return Ok(scalar::complex(self.out, *real, *imaginary, spec));
            }
            Value::Str(text) => return self.string(text, spec),
            Value::Bytes(bytes) if matches!(spec.verb, 's' | 'q' | 'x' | 'X') => {
                return self.string(bytes, spec);
            }
            Value::Bytes(bytes) => {
                let name =
                    if depth == 0 && spec.verb == 'v' { "[]byte" } else { value.type_name() };
                self.sequence(name, "[", Some(bytes.iter()), spec, |printer, byte| {
                    printer.value(&Value::Uint8(*byte), spec, depth + 1)
                })?;
            }
            Value::List(list) => {
                let items = (!list.is_nil()).then(|| list.iter());
                self.sequence(list.ty().name, "[", items, spec, |printer, item| {
                    printer.value(item, spec, depth + 1)
                })?;
            }
            Value::Map(map) => {
                let _held = self.meter.inside(map.len())?;
                let entries = (!map.is_nil()).then(|| map.entries().into_iter());
                self.sequence(map.ty().name, "map[", entries, spec, |printer, (key, value)| {
                    printer.value(&Value::Str(key), spec, depth + 1)?;
                    printer.text(":");
                    printer.value(&value, spec, depth + 1)
                })?;
            }
            Value::Object(object) => return self.object(&***object, spec, depth),
        }
        Ok(true)
    }

    fn string(&mut self, text: &[u8], spec: Spec) -> Result<bool> {
        let growth = if spec.verb == 's' || (spec.verb == 'v' && !spec.go_syntax) { 1 } else { 5 };
        self.meter.work(text.len() * growth / 64)?;
        self.meter.reserve(self.out.len() + text.len() * growth)?;
        Ok(scalar::string(self.out, text, spec))
    }

    fn object(&mut self, object: &dyn Object, spec: Spec, depth: usize) -> Result<bool> {
        let wants_text =
            !spec.raw && !spec.go_syntax && matches!(spec.verb, 'v' | 's' | 'q' | 'x' | 'X');
        if let Some(text) = wants_text.then(|| object.string()).flatten() {
            return self.string(&text, spec);
        }
        if let Some(plain) = object.underlying() {
            return self.try_value(&plain, spec, depth);
        }
        if object.kind() == Kind::Pointer {
            if depth > 0 {
                self.address(spec);
                return Ok(true);
            }
            self.text("&");
        }
        self.structure(object, spec, depth).map(|()| true)
    }

    pub fn structure(&mut self, object: &dyn Object, spec: Spec, depth: usize) -> Result<()> {
        let name = object.type_name().trim_start_matches('*');
        self.sequence(
            name,
            "{",
            Some(object.fields().into_iter()),
            spec,
            |printer, (field, value)| {
                if spec.field_names || spec.go_syntax {
                    printer.text(field);
                    printer.text(":");
                }
                printer.value(
                    &value,
                    Spec { raw: spec.raw || field.starts_with(char::is_lowercase), ..spec },
                    depth + 1,
                )
            },
        )
    }

    /// Prints `[a b]`, or `name{a, b}` in Go syntax. `items` is `None` for a nil list or map.
    fn sequence<T>(
        &mut self,
        name: &str,
        open: &str,
        items: Option<impl Iterator<Item = T>>,
        spec: Spec,
        mut each: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let (open, separator, close) = match (spec.go_syntax, &items) {
            (true, None) => ("(nil", "", ")"),
            (true, Some(_)) => ("{", ", ", "}"),
            (false, _) => (open, " ", if open == "{" { "}" } else { "]" }),
        };
        self.text(if spec.go_syntax { name } else { "" });
        self.text(open);
        for (index, item) in items.into_iter().flatten().enumerate() {
            self.text(if index > 0 { separator } else { "" });
            each(self, item)?;
        }
        self.text(close);
        Ok(())
    }

    fn address(&mut self, spec: Spec) {
        scalar::integer(self.out, ADDRESS, false, Spec { verb: 'x', sharp: !spec.sharp, ..spec });
    }

    fn text(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}
