//! The syntax of `--set` and its relatives: `a.b[0].c=1,d={x,y}`, in which a backslash escapes any character.

use super::Values;
use crate::data::{Data, Table};
use crate::{Error, json};

/// Helm's limits on a list index and on the dots in a path.
const MAX_INDEX: usize = 65536;
const MAX_DOTS: usize = 30;
const MAX_STEPS: usize = 100;

/// How the part after `=` is read.
pub(super) enum Syntax<'a> {
    /// Text or a `{list,of,texts}`, each given its meaning by this function.
    Text(&'a mut dyn FnMut(&str) -> Result<Data, Error>),
    Json,
}

enum Step {
    Key(String),
    Index(usize),
}

/// Makes each assignment of a comma-separated list.
pub(super) fn assign_all(
    values: &mut Values,
    assignments: &str,
    mut syntax: Syntax<'_>,
) -> Result<(), Error> {
    let mut input = Input(assignments);
    while !input.0.is_empty() {
        let start = input.0;
        let (path, end) = input.path()?;
        if end != Some('=') {
            // The message does not name the key, which may really be the rest of a secret value that holds a comma.
            return Err(Error::Values(
                "a key has no value; write KEY=VALUE, and \\, for a comma in a value".into(),
            ));
        }
        let shown = &start[..start.len() - input.0.len() - 1];
        let left_blank = input.0.is_empty() && matches!(syntax, Syntax::Text(_));
        let data = match &mut syntax {
            _ if left_blank => Ok(Data::Text("".into())),
            Syntax::Text(meaning) => input.text_value(meaning),
            Syntax::Json => input.json_value(),
        };
        data.and_then(|data| assign(values, &path, data, left_blank))
            .map_err(|error| Error::within(shown, error))?;
    }
    Ok(())
}

/// Sets the value at a path that stands alone.
pub(super) fn assign_at(values: &mut Values, path: &str, data: Data) -> Result<(), Error> {
    let assigned = Input(path).path().and_then(|(steps, end)| match end {
        None if !steps.iter().any(Step::is_blank) => assign(values, &steps, data, false),
        _ => Err(Error::Values("not a path such as a.b[0].c".into())),
    });
    assigned.map_err(|error| Error::within(path, error))
}

/// What `--set` makes of a text: a boolean, null, an integer with no leading zero, or else the text.
pub(super) fn guess_type(text: &str) -> Data {
    match (text.to_ascii_lowercase().as_str(), text.parse()) {
        ("true", _) => Data::Bool(true),
        ("false", _) => Data::Bool(false),
        ("null", _) => Data::Null,
        (_, Ok(int)) if text == "0" || !text.starts_with('0') => Data::Int(int),
        _ => Data::Text(text.into()),
    }
}

impl Step {
    fn is_blank(&self) -> bool {
        matches!(self, Step::Key(key) if key.is_empty())
    }
}

fn assign(values: &mut Values, path: &[Step], data: Data, left_blank: bool) -> Result<(), Error> {
    if path.first().is_some_and(Step::is_blank) {
        return Ok(());
    }
    if path.iter().any(Step::is_blank) {
        return Err(Error::Values("a key is empty".into()));
    }
    let mut root = Data::Map(std::mem::take(&mut values.table));
    let result =
        descend(&mut root, path, left_blank, values).map(|slot| slot.map(|slot| *slot = data));
    if let Data::Map(table) = root {
        values.table = table;
    }
    result.map(drop)
}

/// The slot at the end of a path, made along with whatever leads to it.
fn descend<'d>(
    mut slot: &'d mut Data,
    path: &[Step],
    left_blank: bool,
    account: &mut Values,
) -> Result<Option<&'d mut Data>, Error> {
    for (position, step) in path.iter().enumerate() {
        let rest = &path[position + 1..];
        slot = match (step, slot) {
            (Step::Key(key), Data::Map(table)) => {
                table.get_or_insert(key.as_str().into(), || match rest.first() {
                    Some(Step::Index(_)) => Data::List(Vec::new()),
                    _ => Data::Map(Table::new()),
                })
            }
            (Step::Index(index), Data::List(items)) => {
                if *index >= items.len() {
                    // Helm adds no element for `a[0].b=` at the very end of a flag.
                    if left_blank && matches!(rest.last(), Some(Step::Key(_))) {
                        return Ok(None);
                    }
                    account.charge((index + 1 - items.len()) * size_of::<Data>())?;
                    items.resize(index + 1, Data::Null);
                }
                let item = &mut items[*index];
                match (rest.first(), &item) {
                    (Some(Step::Key(_)), Data::Map(_)) => {}
                    (Some(Step::Key(_)), _) => *item = Data::Map(Table::new()),
                    (Some(Step::Index(_)), Data::Null) => *item = Data::List(Vec::new()),
                    _ => {}
                }
                item
            }
            (Step::Key(key), _) => {
                return Err(Error::Values(format!("what precedes {key} is set, and is not a map")));
            }
            (Step::Index(index), _) => {
                return Err(Error::Values(format!(
                    "what precedes [{index}] is set, and is not a list"
                )));
            }
        };
    }
    Ok(Some(slot))
}

/// The text that is still to be read.
struct Input<'a>(&'a str);

impl Input<'_> {
    /// Reads a path, and the character that ended it.
    fn path(&mut self) -> Result<(Vec<Step>, Option<char>), Error> {
        let (mut steps, mut dots) = (Vec::new(), 0);
        loop {
            let (key, mut end) = self.until("=[,.");
            steps.push(Step::Key(key));
            dots += usize::from(end == Some('.'));
            while end == Some('[') {
                let index = match self.until("]") {
                    (digits, Some(_)) => digits.parse().ok().filter(|index| *index <= MAX_INDEX),
                    _ => None,
                };
                let stray;
                (stray, end) = self.until("=[.");
                let invalid = || {
                    Error::Values(format!(
                        "a list index must be [0] to [{MAX_INDEX}], before = . or ["
                    ))
                };
                steps.push(Step::Index(index.filter(|_| stray.is_empty()).ok_or_else(invalid)?));
            }
            if dots > MAX_DOTS || steps.len() > MAX_STEPS {
                return Err(Error::Values(format!(
                    "a path may have {MAX_DOTS} dots and {MAX_STEPS} parts"
                )));
            }
            if end != Some('.') {
                return Ok((steps, end));
            }
        }
    }

    fn text_value(
        &mut self,
        meaning: &mut dyn FnMut(&str) -> Result<Data, Error>,
    ) -> Result<Data, Error> {
        if !self.skip('{') {
            return meaning(&self.until(",").0);
        }
        let mut items = Vec::new();
        loop {
            let (item, end) = self.until(",}");
            let end = end.ok_or_else(|| Error::Values("a list must end with }".into()))?;
            items.push(meaning(&item)?);
            if end == '}' {
                self.skip(',');
                return Ok(Data::List(items));
            }
        }
    }

    fn json_value(&mut self) -> Result<Data, Error> {
        if self.skip_separator() {
            return Ok(Data::Null);
        }
        let (data, length) = json::parse_prefix(self.0.as_bytes())
            .map_err(|error| Error::Values(format!("invalid JSON at byte {}", error.offset + 1)))?;
        self.0 = &self.0[length..];
        self.skip_separator();
        Ok(data)
    }

    /// Skips white space and one comma. True at a comma or at the end.
    fn skip_separator(&mut self) -> bool {
        self.0 = self.0.trim_start();
        self.skip(',') || self.0.is_empty()
    }

    fn skip(&mut self, c: char) -> bool {
        self.0.strip_prefix(c).map(|rest| self.0 = rest).is_some()
    }

    /// Reads up to and including the first unescaped one of `stops`.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let mut chars = self.0.chars();
        let mut text = String::new();
        let end = loop {
            match chars.next() {
                Some('\\') => text.extend(chars.next()),
                Some(c) if !stops.contains(c) => text.push(c),
                end => break end,
            }
        };
        self.0 = chars.as_str();
        (text, end)
    }
}
