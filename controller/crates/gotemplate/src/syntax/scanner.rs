//! The position in a text, and the smallest pieces of syntax: delimiters, white space, words and quotes.

use super::Span;
use crate::scan::{just, run_of, run_until};
use crate::unicode::{first_rune, is_digit, is_letter};
use crate::{Error, Result};

pub(super) struct Scanner<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

#[inline]
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    #[inline]
    pub fn eat(&mut self, expected: &[u8]) -> bool {
        let found = self.rest().starts_with(expected);
        self.at += if found { expected.len() } else { 0 };
        found
    }

    #[inline]
    pub fn eat_while(&mut self, wanted: impl Fn(&u8) -> bool) {
        self.at += self.rest().iter().take_while(|byte| wanted(byte)).count();
    }

    /// Reads the text before the next action and steps past its `{{`. False if the text ended instead.
    pub fn text(&mut self) -> (Span, bool) {
        let (start, rest) = (self.at, self.rest());
        let mut length = 0;
        loop {
            length += run_until(&rest[length..], [just(b'{')]);
            match rest[length..] {
                [_, b'{', ..] => break,
                [_, ..] => length += 1,
                [] => {
                    self.at = self.text.len();
                    return (Span::new(start, self.at), false);
                }
            }
        }
        self.at += length + 2;
        let mut end = start + length;
        if matches!(self.rest(), [b'-', space, ..] if is_space(space)) {
            self.at += 2;
            end -= rest[..length].iter().rev().take_while(|byte| is_space(byte)).count();
        }
        (Span::new(start, end), true)
    }

    /// Reads the rest of an action if it is a comment.
    pub fn comment(&mut self) -> Result<bool> {
        if !self.eat(b"/*") {
            return Ok(false);
        }
        let rest = self.rest();
        let slash = memchr::memchr_iter(b'/', rest).find(|slash| rest[..*slash].ends_with(b"*"));
        self.at += slash.ok_or_else(|| self.error("unclosed comment"))? + 1;
        if self.eat_close() {
            Ok(true)
        } else {
            Err(self.error("a comment must end right before }}"))
        }
    }

    #[inline]
    pub fn at_close(&self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => true,
            [space, b'-', b'}', b'}', ..] => is_space(space),
            _ => false,
        }
    }

    /// Steps past `}}`, or past ` -}}` and the white space after it.
    #[inline]
    pub fn eat_close(&mut self) -> bool {
        let found = self.at_close();
        if found && !self.eat(b"}}") {
            self.at += 4;
            self.eat_while(is_space);
        }
        found
    }

    /// Skips white space, but not the one that belongs to ` -}}`. Tells whether there was any.
    #[inline]
    pub fn spaces(&mut self) -> bool {
        let start = self.at;
        self.eat_while(is_space);
        if self.at > start && self.rest().starts_with(b"-}}") {
            self.at -= 1;
        }
        self.at > start
    }

    /// Reads letters, digits and underscores, if there are any.
    #[inline(always)]
    pub fn alphanumerics(&mut self) -> &'a [u8] {
        let start = self.at;
        loop {
            self.at += run_of(self.rest(), [b'0'..=b'9', b'A'..=b'Z', just(b'_'), b'a'..=b'z']);
            match first_rune(self.rest()) {
                Some((rune, width @ 2..)) if is_letter(rune) || is_digit(rune) => self.at += width,
                _ => return &self.text[start..self.at],
            }
        }
    }

    /// Reads a name, which may be empty. Only some characters may follow one.
    #[inline]
    pub fn name(&mut self) -> Result<&'a [u8]> {
        let name = self.alphanumerics();
        match self.rest() {
            [] | [b'.' | b',' | b'|' | b':' | b'(' | b')', ..] | [b'}', b'}', ..] => Ok(name),
            [byte, ..] if is_space(byte) => Ok(name),
            _ => Err(self.unexpected()),
        }
    }

    /// Steps past `keyword` if it is the next word.
    pub fn eat_keyword(&mut self, keyword: &[u8]) -> bool {
        let start = self.at;
        let found =
            self.rest().starts_with(keyword) && self.name().is_ok_and(|name| name == keyword);
        if !found {
            self.at = start;
        }
        found
    }

    /// Reads a literal that starts here with the quotation mark `mark`, and gives what is between the marks.
    pub fn quoted(&mut self, mark: u8) -> Result<&'a [u8]> {
        let inside = &self.rest()[1..];
        let mut length = 0;
        loop {
            length += run_until(&inside[length..], [just(mark), just(b'\\'), just(b'\n')]);
            match inside[length..] {
                [byte, ..] if byte == mark => break,
                [_, ..] if mark == b'`' => length += 1,
                [] | [b'\n', ..] | [b'\\'] | [b'\\', b'\n', ..] => {
                    return Err(self.error("unclosed quotation"));
                }
                [b'\\', ..] => length += 2,
                _ => length += 1,
            }
        }
        self.at += length + 2;
        Ok(&inside[..length])
    }

    #[cold]
    pub fn error(&self, problem: &str) -> Error {
        Error::syntax(problem, b"", self.text, self.at)
    }

    /// An error that quotes the text from `start` to here.
    #[cold]
    pub fn error_in(&self, problem: &str, start: usize) -> Error {
        Error::syntax(problem, &self.text[start..self.at], self.text, start)
    }

    #[cold]
    pub fn unexpected(&self) -> Error {
        match first_rune(self.rest()) {
            Some(_) if self.at_close() => self.error("unexpected end of action"),
            Some((_, width)) => {
                Error::syntax("unexpected character", &self.rest()[..width], self.text, self.at)
            }
            None => self.error("unclosed action"),
        }
    }
}
