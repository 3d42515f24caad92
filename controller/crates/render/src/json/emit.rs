//! Writing JSON.

use std::fmt::Write as _;

use gotemplate::scan::{just, run_until};
use gotemplate::{Map, Meter, Result, Value};

use crate::shape::Shape;

/// The three ways in which templates write JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    /// `toJson`: one line, with `<`, `>` and `&` escaped.
    Compact,
    /// `toPrettyJson`: the same, indented by two spaces.
    Pretty,
    /// `toRawJson`: one line, with those three left alone.
    Raw,
}

pub(crate) fn emit(value: &Value, style: Style, meter: &Meter) -> Result<String> {
    let mut writer = Writer { out: String::new(), style, meter };
    writer.value(value, 0)?;
    Ok(writer.out)
}

struct Writer<'a> {
    out: String,
    style: Style,
    meter: &'a Meter,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.meter.visit(depth)?;
        self.meter.reserve(self.out.len())?;
        let _held = self.meter.inside(value.as_map().map_or(0, Map::len))?;
        match Shape::for_json(value)? {
            Shape::Null => self.out.push_str("null"),
            Shape::Bool(flag) => self.out.push_str(if flag { "true" } else { "false" }),
            Shape::Int(int) => self.out.push_str(&int.to_string()),
            Shape::Float(float) => self.out.push_str(&float_text(float)),
            Shape::Text(text) | Shape::Time(text) => self.text(&text)?,
            Shape::List(items) => {
                self.members(['[', ']'], &items, depth, |this, item| this.value(item, depth + 1))?
            }
            Shape::Map(entries) | Shape::Struct(entries) => {
                self.members(['{', '}'], &entries, depth, |this, (key, item)| {
                    this.text(key)?;
                    this.out.push_str(if this.style == Style::Pretty { ": " } else { ":" });
                    this.value(item, depth + 1)
                })?;
            }
        }
        Ok(())
    }

    fn members<T>(
        &mut self,
        [open, close]: [char; 2],
        members: &[T],
        depth: usize,
        write: impl Fn(&mut Self, &T) -> Result<()>,
    ) -> Result<()> {
        self.out.push(open);
        for (index, member) in members.iter().enumerate() {
            self.out.extend((index > 0).then_some(','));
            self.new_line(depth + 1);
            write(self, member)?;
        }
        if !members.is_empty() {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Pretty {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("  ", depth));
        }
    }

    fn text(&mut self, text: &[u8]) -> Result<()> {
        crate::shape::charge_text(&self.out, text, self.meter)?;
        quote(&mut self.out, text, self.style);
        Ok(())
    }
}

pub(crate) fn quote(out: &mut String, text: &[u8], style: Style) {
    out.push('"');
    for chunk in text.utf8_chunks() {
        let special = [0..=0x1f, just(b'"'), just(b'&'), b'<'..=b'>', just(b'\\'), 0x80..=0xff];
        let (plain, rest) = chunk.valid().split_at(run_until(chunk.valid().as_bytes(), special));
        out.push_str(plain);
        for c in rest.chars() {
            match c {
                '"' | '\\' => out.extend(['\\', c]),
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                '\t' => out.push_str("\\t"),
                '\x08' => out.push_str("\\b"),
                '\x0c' => out.push_str("\\f"),
                '<' | '>' | '&' if style == Style::Raw => out.push(c),
                ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    _ = write!(out, "\\u{:04x}", u32::from(c))
                }
                _ => out.push(c),
            }
        }
        out.extend(chunk.invalid().iter().map(|_| "\\ufffd"));
    }
    out.push('"');
}

/// A finite float, with an exponent only when it is tiny or huge.
pub(crate) fn float_text(float: f64) -> String {
    if float == 0.0 || (1e-6..1e21).contains(&float.abs()) {
        super::shortest_float(float, b'f')
    } else {
        super::shortest_float(float, b'e').replace("e-0", "e-")
    }
}
