//! Reads a format: `%[flags][[n]width][.[n]precision][[n]]verb`, where a width or precision may be `*`.

use std::io::Write;

use crate::unicode::first_rune;
use crate::{Meter, Result, Value};

/// The largest width or precision.
const MAX_NUMBER: usize = 1_000_000;

/// How to print one operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Spec {
    pub verb: char,
    pub plus: bool,
    pub minus: bool,
    pub sharp: bool,
    pub space: bool,
    pub zero: bool,
    /// `%+v`.
    pub field_names: bool,
    /// `%#v`.
    pub go_syntax: bool,
    /// `String` methods are not called: inside the report of a bad verb, or under a hidden field.
    pub raw: bool,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Spec {
    /// `%v`.
    pub const PLAIN: Self = Self {
        verb: 'v',
        plus: false,
        minus: false,
        sharp: false,
        space: false,
        zero: false,
        field_names: false,
        go_syntax: false,
        raw: false,
        width: 0,
        precision: None,
    };
}

/// Pairs the directives of a format with their operands.
pub(super) struct Directives<'a> {
    rest: &'a [u8],
    values: &'a [Value],
    next_value: usize,
    /// An `[n]` was seen, after which unused operands are not reported.
    indexed: bool,
    /// The current directive has an `[n]` that is malformed, misplaced or out of range.
    bad_index: bool,
}

impl<'a> Directives<'a> {
    pub fn new(format: &'a [u8], values: &'a [Value]) -> Self {
        Self { rest: format, values, next_value: 0, indexed: false, bad_index: false }
    }

    /// The next operand to print. The text before it, and any complaints about the format, go to `out`.
    pub fn next(&mut self, out: &mut Vec<u8>, meter: &Meter) -> Result<Option<(Spec, &'a Value)>> {
        loop {
            meter.work(1)?;
            meter.reserve(out.len())?;
            let literal = self.rest.iter().take_while(|byte| **byte != b'%').count();
            out.extend_from_slice(&self.rest[..literal]);
            self.rest = &self.rest[literal..];
            if !self.eat(b'%') {
                return Ok(None);
            }
            let Some(spec) = self.spec(out, meter)? else {
                out.extend_from_slice(b"%!(NOVERB)");
                return Ok(None);
            };
            if spec.verb == '%' {
                out.push(b'%');
            } else if self.bad_index {
                let _ = write!(out, "%!{}(BADINDEX)", spec.verb);
            } else if let Some(value) = self.take_value() {
                return Ok(Some((spec, value)));
            } else {
                let _ = write!(out, "%!{}(MISSING)", spec.verb);
            }
        }
    }

    /// The operands to report as extra.
    pub fn unused(&self) -> &'a [Value] {
        if self.indexed { &[] } else { &self.values[self.next_value..] }
    }

    fn spec(&mut self, out: &mut Vec<u8>, meter: &Meter) -> Result<Option<Spec>> {
        let mut spec = Spec::PLAIN;
        self.bad_index = false;
        while let [flag, rest @ ..] = self.rest {
            *match flag {
                b'+' => &mut spec.plus,
                b'-' => &mut spec.minus,
                b'#' => &mut spec.sharp,
                b' ' => &mut spec.space,
                b'0' => &mut spec.zero,
                _ => break,
            } = true;
            self.rest = rest;
        }

        // An index applies to the `*` or the verb that follows it directly.
        let mut pending_index = self.index(meter)?;
        if self.eat(b'*') {
            pending_index = false;
            match self.number_operand() {
                Some(width) => {
                    (spec.width, spec.minus) =
                        (width.unsigned_abs() as usize, spec.minus || width < 0)
                }
                None => out.extend_from_slice(b"%!(BADWIDTH)"),
            }
        } else if let Some(width) = take_number(&mut self.rest) {
            spec.width = width;
            self.bad_index |= pending_index;
        }
        if self.rest.len() > 1 && self.eat(b'.') {
            self.bad_index |= pending_index;
            pending_index = self.index(meter)?;
            if self.eat(b'*') {
                pending_index = false;
                spec.precision =
                    self.number_operand().and_then(|precision| usize::try_from(precision).ok());
                if spec.precision.is_none() {
                    out.extend_from_slice(b"%!(BADPREC)");
                }
            } else {
                spec.precision = Some(take_number(&mut self.rest).unwrap_or(0));
            }
        }
        if !pending_index {
            self.index(meter)?;
        }

        let Some((verb, width)) = first_rune(self.rest) else { return Ok(None) };
        self.rest = &self.rest[width..];
        spec.verb = verb;
        if matches!(verb, 'v' | 'w') {
            spec.go_syntax = std::mem::take(&mut spec.sharp);
            spec.field_names = std::mem::take(&mut spec.plus);
        }
        Ok(Some(spec))
    }

    /// Reads `[n]` if it is next, and tells whether it was well formed.
    fn index(&mut self, meter: &Meter) -> Result<bool> {
        if !self.eat(b'[') {
            return Ok(false);
        }
        self.indexed = true;
        let close = memchr::memchr(b']', self.rest).filter(|_| self.rest.len() >= 2);
        meter.work(close.unwrap_or(self.rest.len()) / 256)?;
        let number = close.and_then(|close| {
            let mut inside = &self.rest[..close];
            self.rest = &self.rest[close + 1..];
            take_number(&mut inside).filter(|_| inside.is_empty())
        });
        match number {
            Some(number) if (1..=self.values.len()).contains(&number) => {
                self.next_value = number - 1
            }
            _ => self.bad_index = true,
        }
        Ok(number.is_some())
    }

    fn number_operand(&mut self) -> Option<i64> {
        let number = i64::try_from(self.take_value()?.as_integer()?).ok()?;
        (number.unsigned_abs() <= MAX_NUMBER as u64).then_some(number)
    }

    fn take_value(&mut self) -> Option<&'a Value> {
        let value = self.values.get(self.next_value)?;
        self.next_value += 1;
        Some(value)
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }
}

/// Reads decimal digits. A number far too long swallows the rest of the text, as it does in Go.
fn take_number(text: &mut &[u8]) -> Option<usize> {
    let mut number = None;
    while let [digit @ b'0'..=b'9', rest @ ..] = *text {
        if number > Some(MAX_NUMBER) {
            *text = &[];
            return None;
        }
        number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
        *text = rest;
    }
    number
}
