//! Writing YAML, byte for byte as `toYaml` and `toYamlPretty` do.

use std::borrow::Cow;

use data_encoding::BASE64;
use gotemplate::{Map, Meter, Result, Str, Value};

use super::quote::{Place, is_break, pad, write_string};
use super::{order, parse, scalar};
use crate::json;
use crate::shape::{Shape, charge_text};

/// The longest key that is written without `? `.
const MAX_SIMPLE_KEY: usize = 128;

/// Helm writes YAML with two different libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `toYaml`: the value goes through JSON first, long lines are folded and lists are not indented.
    Standard,
    /// `toYamlPretty`.
    Pretty,
}

/// What stands before a node on its line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum After {
    Nothing,
    /// `key:`
    Key,
    /// `-`, or the `:` that follows a long key.
    Indicator,
}

/// The value as one document, without the final line feed.
pub(crate) fn emit(value: &Value, dialect: Dialect, meter: &Meter) -> Result<String> {
    let mut writer = Writer { out: String::with_capacity(128), dialect, meter };
    writer.node(value, After::Nothing, 0, 0)?;
    if writer.out.ends_with('\n') {
        writer.out.pop();
    }
    Ok(writer.out)
}

struct Writer<'a> {
    out: String,
    dialect: Dialect,
    meter: &'a Meter,
}

impl Writer<'_> {
    /// `indent` is the column at which the node's own keys or dashes stand.
    fn node(&mut self, value: &Value, after: After, indent: usize, depth: usize) -> Result<()> {
        self.meter.visit(depth)?;
        self.meter.reserve(self.out.len())?;
        let _held = self.meter.inside(value.as_map().map_or(0, Map::len))?;
        let standard = self.dialect == Dialect::Standard;
        let shape = if standard { Shape::for_json(value)? } else { Shape::of(value)? };
        let word: Cow<'_, str> = match &shape {
            Shape::List(items) if !items.is_empty() => {
                let indent = if standard && after == After::Key { indent - 2 } else { indent };
                return items.iter().enumerate().try_for_each(|(index, item)| {
                    self.begin_member(index, after, indent);
                    self.out.push('-');
                    self.node(item, After::Indicator, indent + 2, depth + 1)
                });
            }
            Shape::Struct(fields) if !standard && !fields.is_empty() => {
                return fields.iter().enumerate().try_for_each(|(index, (name, field))| {
                    self.begin_member(index, after, indent);
                    self.entry(&name.to_text().to_lowercase(), field, indent, depth)
                });
            }
            Shape::Map(entries) | Shape::Struct(entries) if !entries.is_empty() => {
                return self.map(entries, after, indent, depth);
            }
            Shape::Text(text) => {
                self.out.extend((after != After::Nothing).then_some(' '));
                return self.text(text, indent.max(2));
            }
            Shape::List(_) => "[]".into(),
            Shape::Map(_) | Shape::Struct(_) => "{}".into(),
            Shape::Null => "null".into(),
            Shape::Bool(flag) => if *flag { "true" } else { "false" }.into(),
            Shape::Int(int) => int.to_string().into(),
            Shape::Float(float) if standard => float_through_json(*float).into(),
            Shape::Float(float) => scalar::float_text(*float).into(),
            Shape::Time(time) => time.to_text(),
        };
        self.out.extend((after != After::Nothing).then_some(' '));
        self.out.push_str(&word);
        Ok(())
    }

    fn map(
        &mut self,
        entries: &[(Str, Value)],
        after: After,
        indent: usize,
        depth: usize,
    ) -> Result<()> {
        // Keys may be overlapping slices of one string, so their total length can far exceed their memory. Sorting and
        // copying them is charged by that length.
        let bytes: usize = entries.iter().map(|(key, _)| key.len()).sum();
        self.meter.work(bytes / 16 * (2 * entries.len()).ilog2() as usize)?;
        let _repaired = self.meter.holding(3 * bytes)?;
        let mut keys = Vec::with_capacity(entries.len());
        for (key, _) in entries {
            keys.push(self.key(key)?);
        }
        let mut sorted: Vec<_> =
            keys.iter().zip(entries).map(|(key, (_, value))| (&**key, value)).collect();
        order::sort(&mut sorted, self.dialect);
        sorted.into_iter().enumerate().try_for_each(|(index, (key, value))| {
            self.begin_member(index, after, indent);
            self.entry(key, value, indent, depth)
        })
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize, depth: usize) -> Result<()> {
        let simple = key.len() <= MAX_SIMPLE_KEY && !key.contains(is_break);
        if simple {
            self.string(key, indent + 2, false)?;
        } else {
            self.out.push_str("? ");
            self.string(key, indent + 2, true)?;
            self.new_line(indent);
        }
        self.out.push(':');
        self.node(value, if simple { After::Key } else { After::Indicator }, indent + 2, depth + 1)
    }

    fn begin_member(&mut self, index: usize, after: After, indent: usize) {
        match (index, after) {
            (0, After::Nothing) => {}
            (0, After::Indicator) => self.out.push(' '),
            _ => self.new_line(indent),
        }
    }

    fn new_line(&mut self, indent: usize) {
        // A literal block may have ended its last line itself.
        if !self.out.ends_with(is_break) {
            self.out.push('\n');
        }
        pad(&mut self.out, indent);
    }

    fn key<'k>(&self, key: &'k [u8]) -> Result<Cow<'k, str>> {
        if self.dialect == Dialect::Pretty {
            return Ok(json::lossy(key));
        }
        if key.len() > MAX_SIMPLE_KEY {
            let mut quoted = String::new();
            json::quote(&mut quoted, &key[..key.len().min(8192)], json::Style::Compact);
            if quoted.chars().count() > 1024 {
                return Err("yaml: a key is longer than 1024 characters".into());
            }
        }
        text_through_json(key)
    }

    fn text(&mut self, text: &[u8], indent: usize) -> Result<()> {
        self.meter.reserve(self.out.len() + text.len())?;
        match self.dialect {
            Dialect::Standard => self.string(&text_through_json(text)?, indent, true),
            Dialect::Pretty if let Ok(text) = str::from_utf8(text) => {
                self.string(text, indent, true)
            }
            Dialect::Pretty => {
                let mut encoded = BASE64.encode(text);
                if encoded.len() >= 70 {
                    encoded = encoded
                        .as_bytes()
                        .chunks(70)
                        .map(|line| json::lossy(line) + "\n")
                        .collect();
                }
                self.out.push_str("!!binary ");
                self.string(&encoded, indent, true)
            }
        }
    }

    fn string(&mut self, text: &str, indent: usize, may_fold: bool) -> Result<()> {
        charge_text(&self.out, text.as_bytes(), self.meter)?;
        if text.len() > 1024 {
            let possible_lines = text.matches(|c| is_break(c) || (c == ' ' && indent > 40)).count();
            self.meter.reserve(self.out.len() + possible_lines * indent)?;
        }
        let folds = may_fold && self.dialect == Dialect::Standard;
        write_string(&mut self.out, text, Place { indent, folds, dialect: self.dialect });
        Ok(())
    }
}

/// `toYaml` writes JSON and reads it back as YAML, so a whole float that fits 64 bits becomes an integer.
fn float_through_json(float: f64) -> String {
    scalar::typed(&json::float_text(float)).map_or_else(String::new, |scalar| match scalar {
        super::Scalar::Float(float) => scalar::float_text(float),
        integer => integer.to_text().into_owned(),
    })
}

/// When `toYaml` reads its JSON back, it refuses the control characters that JSON leaves unescaped, and folds U+0085 as
/// a line break.
fn text_through_json(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let text = json::lossy(bytes);
    if bytes.iter().all(|&b| b < 0x7f) {
        return Ok(text);
    }
    if text.contains(|c| c >= ' ' && !parse::is_allowed(c)) {
        return Err("yaml: control characters are not allowed".into());
    }
    if !text.contains('\u{85}') {
        return Ok(text);
    }
    let mut folded = String::new();
    let mut rest = &*text;
    while let Some((line, after)) = rest.split_once('\u{85}') {
        rest = after.trim_start_matches([' ', '\u{85}']);
        let more_breaks = after[..after.len() - rest.len()].matches('\u{85}').count();
        folded.push_str(line.trim_end_matches(' '));
        folded.push_str(&if more_breaks == 0 { " ".into() } else { "\n".repeat(more_breaks) });
    }
    Ok((folded + rest).into())
}
