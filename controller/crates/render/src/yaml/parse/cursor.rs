//! A position in the text, and what kind of thing comes next.

use gotemplate::scan::{just, run_of, run_until};

use crate::yaml::quote::is_break;
use crate::yaml::{Error, InGo};

/// The most characters between the start of a key and its colon.
pub(super) const MAX_KEY_LENGTH: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    /// The end of the text, or `---`, `...` or `%` at the start of a line.
    Boundary,
    Dash,
    Question,
    Colon,
    Comma,
    /// `[` or `{`.
    Open,
    /// `]` or `}`.
    Close,
    /// An anchor or a tag.
    Property,
    Alias,
    /// `|` or `>`.
    Block,
    Quoted,
    Plain,
    Invalid,
}

#[derive(Clone, Copy)]
pub(super) struct Mark {
    at: usize,
    pub line: usize,
}

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    /// Always at the start of a character.
    pub at: usize,
    pub line: usize,
    line_start: usize,
    /// Whether a key or a list item may start here, as at the start of a line or after a dash.
    pub fresh: bool,
    /// How many brackets are open.
    pub brackets: usize,
    /// Whether the text holds one of the three line breaks beyond ASCII.
    has_rare_breaks: bool,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str, has_rare_breaks: bool) -> Self {
        Self { text, at: 0, line: 1, line_start: 0, fresh: true, brackets: 0, has_rare_breaks }
    }

    /// The next byte, or 0 at the end. The text itself holds no 0.
    #[inline]
    pub(super) fn peek(&self) -> u8 {
        self.byte(0)
    }

    #[inline]
    pub(super) fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline]
    pub(super) fn slice(&self, start: usize, end: usize) -> &'a str {
        &self.text[start..end]
    }

    /// The column, counted in bytes. It is only compared after indentation and indicators, which are all ASCII.
    #[inline]
    pub(super) fn column(&self) -> isize {
        (self.at - self.line_start) as isize
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { at: self.at, line: self.line }
    }

    /// The bytes from a mark to the end of the text.
    pub(super) fn left_after(&self, mark: Mark) -> usize {
        self.text.len() - mark.at
    }

    /// The length of the line break that far ahead, or 0.
    #[inline]
    pub(super) fn break_length(&self, ahead: usize) -> usize {
        match self.byte(ahead) {
            b'\n' => 1,
            b'\r' => 1 + usize::from(self.byte(ahead + 1) == b'\n'),
            0xc2 | 0xe2 if self.has_rare_breaks => self.text[self.at + ahead..]
                .chars()
                .next()
                .filter(|&c| is_break(c))
                .map_or(0, char::len_utf8),
            _ => 0,
        }
    }

    /// Whether white space or the end of the text is that far ahead.
    #[inline]
    pub(super) fn is_gap(&self, ahead: usize) -> bool {
        matches!(self.byte(ahead), b' ' | b'\t' | 0) || self.break_length(ahead) > 0
    }

    /// Passes a line break, and gives what it stands for in a scalar.
    #[inline(always)]
    pub(super) fn take_break(&mut self) -> Option<&'a str> {
        let length = Some(self.break_length(0)).filter(|&length| length > 0)?;
        self.at += length;
        (self.line, self.line_start) = (self.line + 1, self.at);
        Some(if length == 3 { self.slice(self.at - 3, self.at) } else { "\n" })
    }

    /// Passes bytes while they are `wanted`, which must treat all bytes beyond ASCII alike.
    #[inline]
    pub(super) fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
        self.slice(start, self.at)
    }

    /// Passes at most `most` spaces.
    #[inline]
    pub(super) fn skip_spaces(&mut self, most: usize) {
        self.at += run_of(self.rest(), [just(b' ')]).min(most);
    }

    pub(super) fn rest_of_line(&mut self) -> &'a str {
        let start = self.at;
        self.at += match self.has_rare_breaks {
            true => self.text[start..].find(is_break).unwrap_or(self.text.len() - start),
            false => run_until(self.rest(), [b'\n'..=b'\r']),
        };
        self.slice(start, self.at)
    }

    pub(super) fn skip_indicator(&mut self, length: usize, then_fresh: bool) {
        self.at += length;
        self.fresh = then_fresh;
    }

    #[inline]
    pub(super) fn at_document_marker(&self) -> bool {
        self.at == self.line_start
            && matches!(self.rest().first_chunk(), Some(b"---" | b"..."))
            && self.is_gap(3)
    }

    /// Moves past white space and comments, and says what is there.
    #[inline(always)]
    pub(super) fn token(&mut self) -> Token {
        let in_brackets = self.brackets > 0;
        loop {
            match self.peek() {
                b' ' => self.skip_spaces(usize::MAX),
                b'\t' if in_brackets || !self.fresh => self.at += 1,
                b'#' => _ = self.rest_of_line(),
                b'!'..=b'~' => break,
                _ if self.take_break().is_some() => self.fresh = true,
                _ => break,
            }
        }
        match self.peek() {
            b'a'..=b'z' => Token::Plain,
            0 => Token::Boundary,
            b'%' if self.column() == 0 => Token::Boundary,
            b'-' | b'.' if self.at_document_marker() => Token::Boundary,
            b'-' if self.is_gap(1) => Token::Dash,
            b'?' if in_brackets || self.is_gap(1) => Token::Question,
            b':' if in_brackets || self.is_gap(1) => Token::Colon,
            b',' => Token::Comma,
            b'[' | b'{' => Token::Open,
            b']' | b'}' => Token::Close,
            b'&' | b'!' => Token::Property,
            b'*' => Token::Alias,
            b'|' | b'>' if !in_brackets => Token::Block,
            b'\'' | b'"' => Token::Quoted,
            b'|' | b'>' | b'%' | b'@' | b'`' | b'\t' => Token::Invalid,
            _ => Token::Plain,
        }
    }

    /// Passes the colon that makes a key of the node that began at `start`, if there is one.
    #[inline]
    pub(super) fn take_colon(&mut self, start: Mark) -> bool {
        let short = |this: &Self| {
            this.at - start.at <= MAX_KEY_LENGTH
                || this.slice(start.at, this.at).chars().count() <= MAX_KEY_LENGTH
        };
        let found = self.token() == Token::Colon && self.line == start.line && short(self);
        if found {
            self.skip_indicator(1, false);
        }
        found
    }

    /// A malformed token.
    #[cold]
    pub(super) fn error(&self, problem: &str) -> Error {
        Error::new(self.line, problem).in_go(InGo::Line(if self.line == 1 { 0 } else { self.line }))
    }

    /// A token in the wrong place. Go counts these lines from 0, and ends an unfinished last line.
    #[cold]
    pub(super) fn grammar_error(&self, problem: &str) -> Error {
        let unfinished = self.peek() == 0 && self.column() > 0;
        Error::new(self.line, problem).in_go(InGo::Line(self.line - 1 + usize::from(unfinished)))
    }
}
