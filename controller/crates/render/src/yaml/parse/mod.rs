//! From text to a [`Document`], by recursive descent.
//!
//! What is accepted must be what Helm's parser accepts, which is neither YAML 1.1 nor 1.2 to the letter: it refuses
//! some tabs, ignores indentation inside brackets and quotes, and stops reading where the top node ends. The wording
//! of errors is Helm's too, because `fromYaml` makes them output. A generated test holds all this against Helm.

mod ahead;
mod block;
mod cursor;
mod flow;
mod node;
mod text;

use std::collections::HashMap;

use self::cursor::{Cursor, Token};
use super::document::{Builder, Built};
use super::{Document, Error, line_at_end};

type Result<T, E = Error> = std::result::Result<T, E>;

struct Parser<'a> {
    cursor: Cursor<'a>,
    builder: Builder<'a>,
    /// The position in `anchored` of each anchor's latest use.
    anchors: HashMap<&'a str, usize>,
    /// `None` while the node is still open.
    anchored: Vec<Option<Built>>,
    /// The prefixes that `%TAG` gives to handles.
    handles: HashMap<&'a str, &'a str>,
}

impl<'a> Document<'a> {
    /// Reads the first document of a text.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut parser = Parser {
            cursor: cursor(bytes)?,
            // A manifest has a node for every few bytes. Large texts are mostly comments and descriptions.
            builder: Builder::with_capacity((bytes.len() / 64).max(bytes.len().min(16 << 10) / 8)),
            anchors: HashMap::new(),
            anchored: Vec::new(),
            handles: HashMap::new(),
        };
        if parser.preamble()? {
            parser.block_node(-1, false)?;
            parser.look_ahead(-1)?;
        }
        Ok(parser.builder.finish())
    }
}

impl<'a> Parser<'a> {
    /// The words of a line that starts with `%`.
    fn directive(&mut self) -> Result<Vec<&'a str>> {
        let words = self.cursor.rest_of_line().split_ascii_whitespace();
        let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).take(4).collect();
        match words[..] {
            ["%YAML", _] => Ok(words),
            ["%TAG", handle, _] if handle.starts_with('!') && handle.ends_with('!') => Ok(words),
            _ => Err(self.cursor.error("found unknown directive name")),
        }
    }

    /// Reads any directives and `---`. False if there is no document.
    fn preamble(&mut self) -> Result<bool> {
        let (mut has_directives, mut has_version) = (false, false);
        while self.cursor.token() == Token::Boundary && self.cursor.peek() == b'%' {
            has_directives = true;
            match self.directive()?[..] {
                ["%YAML", "1.1"] if !std::mem::replace(&mut has_version, true) => {}
                ["%TAG", handle, prefix] if self.handles.insert(handle, prefix).is_none() => {}
                _ => return Err(self.cursor.grammar_error("found incompatible YAML document")),
            }
        }
        match (self.cursor.token(), self.cursor.peek()) {
            (Token::Boundary, b'-') => self.cursor.skip_indicator(3, false),
            _ if has_directives => {
                return Err(self.unexpected("did not find expected <document start>", -1));
            }
            (Token::Boundary, b'.') => return Err(self.cursor.grammar_error(node::NO_CONTENT)),
            (Token::Boundary, _) => return Ok(false),
            _ => {}
        }
        Ok(true)
    }
}

/// Whether YAML text may hold this character.
pub(super) fn is_allowed(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..)
}

fn cursor(bytes: &[u8]) -> Result<Cursor<'_>> {
    let text = super::utf8(bytes)?;
    let mut has_rare_breaks = false;
    for (index, chunk) in bytes.chunks(128).enumerate() {
        // No early exit, so that ordinary text is checked with vector instructions.
        if chunk.iter().fold(true, |plain, &b| plain & ((b' '..=b'~').contains(&b) | (b == b'\n')))
        {
            continue;
        }
        let start = text.floor_char_boundary(index * 128);
        for (at, c) in
            text[start..text.ceil_char_boundary(index * 128 + chunk.len())].char_indices()
        {
            if !is_allowed(c) {
                return Err(Error::new(
                    line_at_end(&bytes[..start + at]),
                    "control characters are not allowed",
                ));
            }
            has_rare_breaks |= !c.is_ascii() && super::quote::is_break(c);
        }
    }
    Ok(Cursor::new(text.trim_start_matches('\u{feff}'), has_rare_breaks))
}
