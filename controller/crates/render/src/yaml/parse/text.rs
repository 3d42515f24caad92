//! The text of scalars in their four styles. One that fits on a line and has no escapes is borrowed.
//!
//! `indent` is always the column of the list or map that the scalar is in, or -1.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use gotemplate::scan::{just, run_of, run_until};

use super::Result;
use super::cursor::{Cursor, MAX_KEY_LENGTH};
use crate::yaml::quote::ESCAPES;

/// Holds the first bytes of the three line breaks beyond ASCII.
const RARE_BREAKS: RangeInclusive<u8> = 0xc2..=0xe2;

/// White space between two words of a scalar.
#[derive(Default)]
struct Gap<'a> {
    /// The spaces and tabs, if there is no line break.
    blanks: &'a str,
    first_break: Option<&'a str>,
    more_breaks: String,
}

impl Gap<'_> {
    /// One line feed folds into a space, and several lose one.
    fn fold_into(&self, out: &mut String) {
        match self.first_break {
            None => out.push_str(self.blanks),
            Some("\n") if self.more_breaks.is_empty() => out.push(' '),
            Some("\n") => {}
            Some(other) => out.push_str(other),
        }
        out.push_str(&self.more_breaks);
    }
}

impl<'a> Cursor<'a> {
    /// Reads a plain key and the colon right after it, outside brackets. Stays put if something else is there.
    #[inline(always)]
    pub(super) fn plain_key(&mut self) -> Option<&'a str> {
        let (start, key) = (self.at, self.plain_line());
        if self.peek() == b':' && key.len() <= MAX_KEY_LENGTH {
            self.skip_indicator(1, false);
            return Some(key);
        }
        self.at = start;
        None
    }

    #[inline(always)]
    pub(super) fn plain(&mut self, indent: isize) -> Result<Cow<'a, str>> {
        let line = self.plain_line();
        self.fresh = false;
        // Most often the next line is not indented further, and so begins something else.
        if let ([b'\n', next @ ..], 0) = (self.rest(), self.brackets) {
            let spaces = run_of(next, [just(b' ')]);
            if spaces as isize <= indent && next.get(spaces).is_some_and(u8::is_ascii_graphic) {
                self.take_break();
                self.skip_indicator(spaces, true);
                return Ok(line.into());
            }
        }
        self.more_plain_lines(line.into(), indent)
    }

    fn more_plain_lines(&mut self, mut text: Cow<'a, str>, indent: isize) -> Result<Cow<'a, str>> {
        while self.is_gap(0) {
            let gap = self.gap(indent, None)?;
            self.fresh = gap.first_break.is_some();
            let outside = self.brackets == 0 && self.column() <= indent;
            if !self.fresh || outside || self.peek() == b'#' || self.at_document_marker() {
                break;
            }
            let line = self.plain_line();
            if line.is_empty() {
                break;
            }
            gap.fold_into(text.to_mut());
            text.to_mut().push_str(line);
            self.fresh = false;
        }
        Ok(text)
    }

    /// A plain scalar's words on this line, up to the end of the last.
    #[inline(always)]
    fn plain_line(&mut self) -> &'a str {
        let (start, rest) = (self.at, self.rest());
        let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
        loop {
            self.at += match self.brackets {
                0 => run_until(self.rest(), [b'\n'..=b'\r', just(b'#'), just(b':'), RARE_BREAKS]),
                _ => self.rest().iter().take_while(|byte| byte.is_ascii_alphanumeric()).count(),
            };
            match self.peek() {
                b'\n' => break,
                b':' if self.is_gap(1) => break,
                b'#' if rest[..self.at - start].last().is_some_and(is_blank) => break,
                b',' | b'?' | b'[' | b']' | b'{' | b'}' => break,
                byte if !is_blank(&byte) && self.is_gap(0) => break,
                _ => self.at += 1,
            }
        }
        self.at -= rest[..self.at - start].iter().rev().take_while(|byte| is_blank(byte)).count();
        self.slice(start, self.at)
    }

    /// Passes white space. A tab may not stand in the indentation, up to column `indent`.
    #[inline]
    fn gap(&mut self, indent: isize, first_break: Option<&'a str>) -> Result<Gap<'a>> {
        let blanks = self.take_while(|byte| byte == b' ' || byte == b'\t');
        let mut gap = Gap { blanks, first_break, more_breaks: String::new() };
        while let Some(line_break) = self.take_break() {
            match gap.first_break {
                None => gap.first_break = Some(line_break),
                Some(_) => gap.more_breaks.push_str(line_break),
            }
            self.skip_spaces(usize::MAX);
            if self.peek() == b'\t' {
                if self.column() <= indent {
                    return Err(self.error("found a tab character that violates indentation"));
                }
                self.take_while(|byte| byte == b' ' || byte == b'\t');
            }
        }
        Ok(gap)
    }

    pub(super) fn quoted(&mut self) -> Result<Cow<'a, str>> {
        let quote = self.peek();
        self.skip_indicator(1, false);
        let mut text = String::new();
        loop {
            if self.at_document_marker() {
                return Err(self.error("found unexpected document indicator"));
            }
            let run = self.quoted_run(quote);
            if self.peek() == quote && !(quote == b'\'' && self.byte(1) == quote) {
                self.at += 1;
                return Ok(if text.is_empty() { run.into() } else { (text + run).into() });
            }
            text.push_str(if self.is_gap(0) { run.trim_end_matches([' ', '\t']) } else { run });
            match self.peek() {
                0 => return Err(self.error("found unexpected end of stream")),
                b'\'' => {
                    self.at += 2;
                    text.push('\'');
                }
                b'\\' if self.break_length(1) > 0 => {
                    self.at += 1;
                    self.take_break();
                    self.gap(-1, Some(""))?.fold_into(&mut text);
                }
                b'\\' => text.push(self.escape()?),
                _ => self.gap(-1, None)?.fold_into(&mut text),
            }
        }
    }

    /// What comes before the next quote, escape or line break.
    fn quoted_run(&mut self, quote: u8) -> &'a str {
        let start = self.at;
        let escape = if quote == b'"' { b'\\' } else { quote };
        loop {
            self.at +=
                run_until(self.rest(), [just(quote), just(escape), b'\n'..=b'\r', RARE_BREAKS]);
            if self.peek().is_ascii() || self.break_length(0) > 0 {
                return self.slice(start, self.at);
            }
            self.at += 1;
        }
    }

    fn escape(&mut self) -> Result<char> {
        let letter = char::from(self.byte(1));
        let named = ESCAPES.iter().find(|(_, known)| *known == letter).map(|(plain, _)| *plain);
        let (digits, simple) = match letter {
            'x' => (2, None),
            'u' => (4, None),
            'U' => (8, None),
            ' ' | '\t' | '\'' => (0, Some(letter)),
            _ => (0, Some(named.ok_or_else(|| self.error("found unknown escape character"))?)),
        };
        let code = (0..digits).try_fold(0, |code, index| {
            Some(code << 4 | char::from(self.byte(2 + index)).to_digit(16)?)
        });
        let code = code.ok_or_else(|| self.error("did not find expected hexdecimal number"))?;
        self.at += 2 + digits;
        simple
            .or(char::from_u32(code))
            .ok_or_else(|| self.error("found invalid Unicode character escape code"))
    }

    /// A literal or folded block.
    pub(super) fn block(&mut self, indent: isize) -> Result<String> {
        let folds = self.peek() == b'>';
        self.skip_indicator(1, true);
        let (chomping, stated) = self.block_header()?;
        let (mut text, mut gap) = (String::new(), Gap { first_break: Some(""), ..Gap::default() });
        let stated = stated.map(|more| indent.max(0) + more);
        let widest = self.empty_lines(stated, &mut gap.more_breaks)?;
        let margin = stated.unwrap_or(widest.max(indent + 1).max(1));

        let mut after_indented = false;
        while self.column() == margin && self.peek() != 0 {
            let is_indented = matches!(self.peek(), b' ' | b'\t');
            if folds && !is_indented && !after_indented {
                gap.fold_into(&mut text);
            } else {
                text.extend([gap.first_break.unwrap_or_default(), &gap.more_breaks]);
            }
            after_indented = is_indented;
            text.push_str(self.rest_of_line());
            gap.first_break = self.take_break();
            gap.more_breaks.clear();
            self.empty_lines(Some(margin), &mut gap.more_breaks)?;
        }
        text.extend(gap.first_break.filter(|_| chomping != Some(b'-')));
        text.extend((chomping == Some(b'+')).then_some(gap.more_breaks));
        Ok(text)
    }

    /// The `+` or `-`, and the stated indentation.
    fn block_header(&mut self) -> Result<(Option<u8>, Option<isize>)> {
        let (mut chomping, mut stated) = (None, None);
        loop {
            match self.peek() {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                b'0' if stated.is_none() => {
                    return Err(self.error("found an indentation indicator equal to 0"));
                }
                digit @ b'1'..=b'9' if stated.is_none() => stated = Some(isize::from(digit - b'0')),
                _ => break,
            }
            self.at += 1;
        }
        self.take_while(|byte| byte == b' ' || byte == b'\t');
        if self.peek() == b'#' {
            self.rest_of_line();
        }
        if self.take_break().is_none() && self.peek() != 0 {
            return Err(self.error("did not find expected comment or line break"));
        }
        Ok((chomping, stated))
    }

    /// Passes empty lines and the next line's indentation, up to the margin if it is known. Gives the widest of them.
    fn empty_lines(&mut self, margin: Option<isize>, breaks: &mut String) -> Result<isize> {
        let (margin, mut widest) = (margin.unwrap_or(isize::MAX), 0);
        loop {
            self.skip_spaces(margin.unsigned_abs());
            widest = widest.max(self.column());
            if self.column() < margin && self.peek() == b'\t' {
                return Err(
                    self.error("found a tab character where an indentation space is expected")
                );
            }
            match self.take_break() {
                Some(line_break) => breaks.push_str(line_break),
                None => return Ok(widest),
            }
        }
    }
}
