//! Reading JSON. Go's reader is more lenient than `serde_json` about text that is not UTF-8, and its
//! messages become the output of `fromJson`.

use gotemplate::Str;
use gotemplate::scan::{just, run_of, run_until};

use crate::data::{Data, MAX_DEPTH, Table};

/// The most values that one text may hold. An object counts as [`OBJECT_NODES`], for the memory that it takes.
const MAX_NODES: usize = 1_000_000;
const OBJECT_NODES: usize = 8;

#[derive(Debug)]
pub(crate) struct Error {
    /// The byte at which reading stopped.
    pub offset: usize,
    /// Go's message, which quotes a character of the text.
    pub as_in_go: String,
}

/// Reads a text that is one value. Every number is a float.
pub(crate) fn parse(text: &[u8]) -> Result<Data, Error> {
    parse_counting(text, &mut 0)
}

/// As [`parse`], for one of several texts that share the limit on size.
pub(crate) fn parse_counting(text: &[u8], nodes: &mut usize) -> Result<Data, Error> {
    let mut reader = Reader { text, at: 0, nodes: *nodes };
    let data = reader.value(0)?;
    *nodes = reader.nodes;
    match reader.peek_token() {
        None => Ok(data),
        Some(_) => Err(reader.unexpected("after top-level value")),
    }
}

/// Reads the value that a text starts with, and gives its length.
pub(crate) fn parse_prefix(text: &[u8]) -> Result<(Data, usize), Error> {
    let mut reader = Reader { text, at: 0, nodes: 0 };
    Ok((reader.value(0)?, reader.at))
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    nodes: usize,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<Data, Error> {
        self.nodes += if self.peek_token() == Some(b'{') { OBJECT_NODES } else { 1 };
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(
                self.fail(format!("JSON may nest {MAX_DEPTH} deep and hold {MAX_NODES} values"))
            );
        }
        match self.peek_token() {
            Some(b'{') => {
                let mut table = Table::new();
                self.members(b'}', "after object key:value pair", |this| {
                    this.expect_token(b'"', "looking for beginning of object key string")?;
                    let key = this.string()?;
                    this.expect_token(b':', "after object key")?;
                    table.insert(key, this.value(depth + 1)?);
                    Ok(())
                })?;
                Ok(Data::Map(table))
            }
            Some(b'[') => {
                let mut items = Vec::new();
                self.members(b']', "after array element", |this| {
                    this.value(depth + 1).map(|item| items.push(item))
                })?;
                Ok(Data::List(items))
            }
            Some(b'"') => {
                self.at += 1;
                self.string().map(Data::Text)
            }
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.word("true", Data::Bool(true)),
            Some(b'f') => self.word("false", Data::Bool(false)),
            Some(b'n') => self.word("null", Data::Null),
            _ => Err(self.unexpected("looking for beginning of value")),
        }
    }

    fn members(
        &mut self,
        close: u8,
        context: &str,
        mut member: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.at += 1;
        let mut more = self.peek_token() != Some(close);
        while more {
            member(self)?;
            more = self.peek_token() == Some(b',') && self.eat(b",");
        }
        self.expect_token(close, context)
    }

    fn word(&mut self, word: &str, data: Data) -> Result<Data, Error> {
        match word.bytes().find(|&letter| !self.eat(&[letter])) {
            Some(letter) => {
                Err(self.inside(&format!("in literal {word} (expecting '{}')", char::from(letter))))
            }
            None => Ok(data),
        }
    }

    fn number(&mut self) -> Result<Data, Error> {
        let start = self.at;
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.eat(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let text = String::from_utf8_lossy(&self.text[start..self.at]);
        let float = text.parse().ok().filter(|float: &f64| float.is_finite());
        float.map(Data::Float).ok_or_else(|| {
            self.fail(format!("json: cannot unmarshal number {text} into Go value of type float64"))
        })
    }

    fn digits(&mut self, context: &str) -> Result<(), Error> {
        let count = self.text[self.at..].iter().take_while(|b| b.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.inside(context)) } else { Ok(()) }
    }

    /// Reads on from just after an opening quote.
    fn string(&mut self) -> Result<Str, Error> {
        let mut out = String::new();
        loop {
            let rest = &self.text[self.at..];
            let length = run_until(rest, [just(b'"'), just(b'\\'), 0..=0x1f]);
            let run = super::lossy(&rest[..length]);
            self.at += length;
            if self.eat(b"\"") {
                return Ok(if out.is_empty() { Str::from(&*run) } else { (out + &run).into() });
            }
            if !self.eat(b"\\") {
                return Err(self.unexpected("in string literal"));
            }
            out.push_str(&run);
            out.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char, Error> {
        if let Some((_, plain)) = b"\"\\/bfnrt"
            .iter()
            .zip(b"\"\\/\x08\x0c\n\r\t")
            .find(|(letter, _)| self.eat(&[**letter]))
        {
            return Ok(char::from(*plain));
        }
        if !self.eat(b"u") {
            return Err(self.inside("in string escape code"));
        }
        let first = self.code_unit()?;
        let after_first = self.at;
        if (0xd800..0xdc00).contains(&first)
            && self.eat(b"\\")
            && self.eat(b"u")
            && let Some(Ok(pair)) = char::decode_utf16([first, self.code_unit()?]).next()
        {
            return Ok(pair);
        }
        self.at = after_first;
        Ok(char::from_u32(first.into()).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn code_unit(&mut self) -> Result<u16, Error> {
        (0..4).try_fold(0, |unit, _| {
            let digit = self.text.get(self.at).and_then(|&b| char::from(b).to_digit(16));
            let digit = digit.ok_or_else(|| self.inside("in \\u hexadecimal character escape"))?;
            self.at += 1;
            Ok(unit << 4 | digit as u16)
        })
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.text.get(self.at).is_some_and(|next| any_of.contains(next));
        self.at += usize::from(found);
        found
    }

    fn peek_token(&mut self) -> Option<u8> {
        self.at += run_of(&self.text[self.at..], [just(b' '), b'\t'..=b'\n', just(b'\r')]);
        self.text.get(self.at).copied()
    }

    fn expect_token(&mut self, token: u8, context: &str) -> Result<(), Error> {
        self.peek_token();
        if self.eat(&[token]) { Ok(()) } else { Err(self.unexpected(context)) }
    }

    fn unexpected(&self, context: &str) -> Error {
        if self.at < self.text.len() {
            self.inside(context)
        } else {
            self.fail("unexpected end of JSON input".into())
        }
    }

    /// A fault inside a token, where Go takes the end of the text for a space.
    fn inside(&self, context: &str) -> Error {
        let shown = match self.text.get(self.at).copied().unwrap_or(b' ') {
            b'"' => "\"".into(),
            byte @ 7..=13 => format!("\\{}", char::from(b"abtnvfr"[usize::from(byte - 7)])),
            byte @ (0x80..=0xa0 | 0xad) => format!("\\u{byte:04x}"),
            byte @ 0xa1.. => char::from(byte).to_string(),
            byte => byte.escape_ascii().to_string(),
        };
        self.fail(format!("invalid character '{shown}' {context}"))
    }

    fn fail(&self, as_in_go: String) -> Error {
        Error { offset: self.at, as_in_go }
    }
}
