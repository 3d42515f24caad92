//! Reading TOML 1.1. Integers are `int64`. Dates and times stay text, where Helm makes them `time.Time`.

use std::collections::HashMap;

use gotemplate::{Error, List, ListType, Map, Meter, Result, Value};

use crate::data::MAX_DEPTH;
use crate::yaml::line_at_end;

/// Go's type for the tables of `[[name]]`.
const TABLES: &ListType = &ListType::new("[]map[string]interface {}", gotemplate::Element::Other);

pub(crate) fn parse(text: &[u8], meter: &Meter) -> Result<Value> {
    meter.work(text.len() / 8)?;
    let whole =
        crate::yaml::utf8(text).map_err(|error| Error::new(format_args!("toml: {error}")))?;
    let mut reader = Reader { rest: whole.trim_start_matches('\u{feff}'), nodes: 0, meter };
    match reader.document() {
        Ok(root) => Ok(root.into_value()),
        Err(error) if error.is_over_budget() => Err(error),
        Err(error) => {
            let line = line_at_end(&text[..text.len() - reader.rest.len()]);
            Err(Error::new(format_args!("toml: line {line}: {error}")))
        }
    }
}

#[derive(Default)]
struct Table {
    entries: HashMap<String, Entry>,
    /// Whether a header or a dotted key has defined it, after which no header may.
    defined: bool,
}

enum Entry {
    Value(Value),
    Table(Table),
    Tables(Vec<Table>),
}

impl Table {
    /// The table that a path leads to, made if need be. In a list of tables, that is the last.
    fn descend(&mut self, path: &[String], defines: bool) -> Result<&mut Table> {
        path.iter().try_fold(self, |table, key| {
            let inner = match table
                .entries
                .entry(key.clone())
                .or_insert_with(|| Entry::Table(Table::default()))
            {
                Entry::Table(inner) => Some(inner),
                Entry::Tables(tables) => tables.last_mut(),
                Entry::Value(_) => None,
            };
            let inner = inner.ok_or_else(redefined)?;
            inner.defined |= defines;
            Ok(inner)
        })
    }

    fn into_value(self) -> Value {
        let value = |entry| match entry {
            Entry::Value(value) => value,
            Entry::Table(table) => table.into_value(),
            Entry::Tables(tables) => {
                List::typed(TABLES, tables.into_iter().map(Table::into_value).collect()).into()
            }
        };
        self.entries.into_iter().map(|(key, entry)| (key, value(entry))).collect::<Map>().into()
    }
}

fn redefined() -> Error {
    "a key is defined twice".into()
}

struct Reader<'a> {
    rest: &'a str,
    nodes: usize,
    meter: &'a Meter,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<Table> {
        let mut root = Table::default();
        let (mut current, mut depth) = (&mut root, 0);
        while self.skip_blank_lines() {
            if self.eat("[") {
                let is_list = self.eat("[");
                let (path, last) = self.key(0)?;
                self.expect(if is_list { "]]" } else { "]" })?;
                depth = path.len() + 1;
                let fresh = || {
                    if is_list { Entry::Tables(Vec::new()) } else { Entry::Table(Table::default()) }
                };
                let parent = root.descend(&path, false)?;
                match (parent.entries.entry(last.clone()).or_insert_with(fresh), is_list) {
                    (Entry::Tables(tables), true) => tables.push(Table::default()),
                    (Entry::Table(table), false) if !table.defined => {}
                    _ => return Err(redefined()),
                }
                current = parent.descend(&[last], true)?;
            } else {
                self.assignment(current, depth)?;
            }
            self.skip_spaces();
            if !self.rest.is_empty() && !self.rest.starts_with(['#', '\r', '\n']) {
                return Err("expected the end of the line".into());
            }
        }
        Ok(root)
    }

    fn assignment(&mut self, table: &mut Table, depth: usize) -> Result<()> {
        let (path, last) = self.key(depth)?;
        self.expect("=")?;
        self.skip_spaces();
        let value = Entry::Value(self.value(depth + path.len() + 1)?);
        table.descend(&path, true)?.entries.insert(last, value).map_or(Ok(()), |_| Err(redefined()))
    }

    /// A dotted key, as its leading parts and its last.
    fn key(&mut self, depth: usize) -> Result<(Vec<String>, String)> {
        let mut path = Vec::new();
        loop {
            self.count(depth + path.len())?;
            self.skip_spaces();
            let part = match self.take_while(|c| u8::try_from(c).is_ok_and(super::is_bare_key_byte))
            {
                "" => self.string(&["\"", "'"])?.ok_or("expected a key")?,
                bare => bare.into(),
            };
            self.skip_spaces();
            if !self.eat(".") {
                return Ok((path, part));
            }
            path.push(part);
        }
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        self.count(depth)?;
        if let Some(text) = self.string(&["\"\"\"", "'''", "\"", "'"])? {
            Ok(text.into())
        } else if self.eat("[") {
            let mut items = Vec::new();
            self.members("]", |this| this.value(depth + 1).map(|item| items.push(item)))?;
            Ok(List::new(items).into())
        } else if self.eat("{") {
            let mut table = Table::default();
            self.members("}", |this| this.assignment(&mut table, depth))?;
            Ok(table.into_value())
        } else {
            let word = self.take_while(|c| !",]}#\r\n".contains(c)).trim_end();
            bare_value(word).ok_or_else(|| "expected a value".into())
        }
    }

    fn members(
        &mut self,
        close: &str,
        mut member: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while self.skip_blank_lines() && !self.rest.starts_with(close) {
            member(self)?;
            if !(self.skip_blank_lines() && self.eat(",")) {
                break;
            }
        }
        self.expect(close)
    }

    /// A string in the first of these kinds of quotes that fits, if any does.
    fn string(&mut self, quotes: &[&str]) -> Result<Option<String>> {
        let Some(quote) = quotes.iter().find(|quote| self.eat(quote)) else { return Ok(None) };
        let multiline = quote.len() > 1;
        _ = multiline && (self.eat("\n") || self.eat("\r\n"));
        let mut text = String::new();
        // Up to two quotation marks just before the closing three belong to the text.
        while !self.rest.starts_with(quote) || (multiline && self.rest[1..].starts_with(quote)) {
            match self.next().ok_or("a string is not closed")? {
                '\\' if quote.starts_with('"') => text.extend(self.escape(multiline)?),
                c if !c.is_ascii_control()
                    || c == '\t'
                    || (multiline && matches!(c, '\n' | '\r')) =>
                {
                    text.push(c)
                }
                _ => return Err("a string holds a line break or a control character".into()),
            }
        }
        self.eat(quote);
        Ok(Some(text))
    }

    fn escape(&mut self, multiline: bool) -> Result<Option<char>> {
        if multiline && self.rest.trim_start_matches([' ', '\t']).starts_with(['\r', '\n']) {
            self.take_while(|c| c.is_ascii_whitespace());
            return Ok(None);
        }
        let escaped = self.next().and_then(|letter| match "xuU".find(letter) {
            Some(size) => {
                let code = (0..2 << size)
                    .try_fold(0, |code, _| Some(code << 4 | self.next()?.to_digit(16)?));
                char::from_u32(code?)
            }
            None => "\x08\t\n\x0c\r\x1b\"\\".chars().nth("btnfre\"\\".find(letter)?),
        });
        escaped.map(Some).ok_or_else(|| "a string holds an invalid escape".into())
    }

    fn count(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(format!("values are nested more than {MAX_DEPTH} deep").into());
        }
        self.nodes += 1;
        self.meter.reserve(self.nodes * 256)
    }

    /// Skips white space and comments. False at the end of the text.
    fn skip_blank_lines(&mut self) -> bool {
        loop {
            self.take_while(|c| " \t\r\n".contains(c));
            if !self.eat("#") {
                return !self.rest.is_empty();
            }
            self.take_while(|c| c != '\n');
        }
    }

    fn skip_spaces(&mut self) {
        self.take_while(|c| c == ' ' || c == '\t');
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(format!("expected {token}").into()) }
    }
}

/// A boolean, number, date or time.
fn bare_value(word: &str) -> Option<Value> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let radix =
        [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| word.starts_with(prefix));
    // Underscores and the point must each stand between digits.
    let grouped = |digits: &str, radix| {
        let is_digit = |c: char| c.is_digit(radix);
        digits
            .split(['_', '.'])
            .all(|group| group.starts_with(is_digit) && group.ends_with(is_digit))
    };
    let bare = word.replace('_', "");
    match (unsigned.as_bytes(), radix) {
        (b"true" | b"false", _) => word.parse().ok().map(Value::Bool),
        (b"inf" | b"nan", _) => word.parse().ok().map(Value::Float),
        (_, Some((_, radix))) if grouped(&word[2..], radix) => {
            i64::from_str_radix(&bare[2..], radix).ok().map(Value::Int64)
        }
        ([b'0'..=b'9', b'0'..=b'9', b':', ..], _) => {
            word.parse::<jiff::civil::Time>().ok().map(|_| word.into())
        }
        ([_, b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', ..], _) => {
            (word.parse::<jiff::civil::Date>().is_ok() || word.parse::<jiff::Timestamp>().is_ok())
                .then(|| word.into())
        }
        ([b'0', b'0'..=b'9' | b'_', ..], _) => None,
        _ if !grouped(unsigned, 10) => None,
        _ if word.contains(['.', 'e', 'E']) => {
            bare.parse().ok().filter(|f: &f64| f.is_finite()).map(Value::Float)
        }
        _ => bare.parse().ok().map(Value::Int64),
    }
}
