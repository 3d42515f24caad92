//! Reads TOML 1.1 with the `toml` crate. Integers are `int64`. Dates and times stay text, where Helm makes them
//! `time.Time`.

use ::toml::Spanned;
use ::toml::de::{DeTable, DeValue};
use gotemplate::{Error, Limit, List, ListType, Map, Meter, Result, Value};

use crate::data::MAX_DEPTH;
use crate::yaml::{line_at_end, utf8};

/// The longest text. The library cannot be interrupted, so this limits how long it runs between checks of the meter.
const MAX_BYTES: usize = 1 << 20;

/// Go's type for the tables of `[[name]]`.
const TABLES: &ListType = &ListType::new("[]map[string]interface {}", gotemplate::Element::Other);

pub(crate) fn parse(text: &[u8], meter: &Meter) -> Result<Value> {
    if text.len() > MAX_BYTES {
        let message = format!("a TOML text may be at most {} MiB long", MAX_BYTES >> 20);
        return Err(Error::over_budget(Limit::Bytes, message));
    }
    let weight = weight(text);
    meter.work(weight / 64)?;
    meter.reserve(weight)?;
    let text = utf8(text).map_err(|error| Error::new(format_args!("toml: {error}")))?;
    let source = Source(text);
    let root = DeTable::parse(text)
        .map_err(|error| source.fault(error.span().unwrap_or_default().start, error.message()))?;
    source.table(root.get_ref(), 0)
}

/// The most memory that the library's tokens and tree take for `text`.
fn weight(text: &[u8]) -> usize {
    let of_byte = |byte: &u8| match byte {
        // Each of these may open a table.
        b'.' | b'[' | b'{' => 1536,
        // These only lengthen a token.
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | 0x80.. => 32,
        _ => 256,
    };
    text.iter().map(of_byte).sum()
}

/// The text that a tree was parsed from.
struct Source<'a>(&'a str);

impl Source<'_> {
    fn table(&self, table: &DeTable<'_>, depth: usize) -> Result<Value> {
        let entries =
            table.iter().map(|(key, item)| Ok((&**key.get_ref(), self.value(item, depth + 1)?)));
        entries.collect::<Result<Map>>().map(Value::from)
    }

    fn value(&self, value: &Spanned<DeValue<'_>>, depth: usize) -> Result<Value> {
        let written = self.0.get(value.span()).unwrap_or_default();
        let fault = |problem: &str| self.fault(value.span().start, problem);
        if depth > MAX_DEPTH {
            return Err(fault(&format!("values are nested more than {MAX_DEPTH} deep")));
        }
        match value.get_ref() {
            DeValue::String(text) => Ok((&**text).into()),
            DeValue::Boolean(flag) => Ok(Value::Bool(*flag)),
            DeValue::Datetime(_) => Ok(written.into()),
            DeValue::Integer(int) => i64::from_str_radix(int.as_str(), int.radix())
                .map(Value::Int64)
                .map_err(|_| fault("an integer does not fit in 64 bits")),
            DeValue::Float(float) => match float.as_str().parse::<f64>() {
                Ok(float) if !float.is_infinite() || written.ends_with("inf") => {
                    Ok(Value::Float(float))
                }
                _ => Err(fault("a float does not fit in 64 bits")),
            },
            DeValue::Table(table) => self.table(table, depth),
            DeValue::Array(items) => {
                // A list that is written inline may start with `[[` too, but then its first item is a list.
                let has_headers = written.starts_with("[[")
                    && items.first().is_some_and(|item| item.get_ref().is_table());
                let items =
                    items.iter().map(|item| self.value(item, depth + 1)).collect::<Result<_>>()?;
                Ok(if has_headers { List::typed(TABLES, items) } else { List::new(items) }.into())
            }
        }
    }

    fn fault(&self, offset: usize, problem: &str) -> Error {
        let line = line_at_end(&self.0.as_bytes()[..offset.min(self.0.len())]);
        Error::new(format_args!("toml: line {line}: {problem}"))
    }
}
