//! The syntax of a format. Nothing here looks at the operands or decides whether a directive is valid.
//!
//! ```text
//! directive = "%" flag* field ("." field)? index? verb
//! field     = index? (digits | "*")?
//! index     = "[" digits "]"
//! ```
//!
//! Any text parses, since any character can be a verb. The `printf` lines of `cases.tsv` pin the odd results.

use super::spec::Spec;
use crate::unicode::first_rune;

/// The largest width or precision.
pub(super) const MAX_NUMBER: usize = 1_000_000;

/// One `%` and what follows it, as written.
pub(super) struct Directive<'a> {
    flags: &'a [u8],
    pub width: Field,
    pub precision: Option<Field>,
    /// The index that follows the fields.
    pub index: Option<Index>,
    /// `None` if the format ended first.
    pub verb: Option<char>,
}

/// A width or a precision.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub index: Option<Index>,
    pub amount: Option<Amount>,
}

#[derive(Clone, Copy)]
pub(super) enum Index {
    /// `[n]`, which counts operands from 1.
    Position(usize),
    /// A `[` that does not start a number in brackets.
    Malformed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Amount {
    Digits(usize),
    /// `*`, which stands for an operand.
    Star,
}

impl Directive<'_> {
    /// The verb and the flags, with no width or precision.
    pub fn spec(&self, verb: char) -> Spec {
        let has = |flag| self.flags.contains(&flag);
        // With these verbs, `+` and `#` choose a notation and do not affect numbers.
        let is_general = matches!(verb, 'v' | 'w');
        Spec {
            verb,
            plus: has(b'+') && !is_general,
            field_names: has(b'+') && is_general,
            sharp: has(b'#') && !is_general,
            go_syntax: has(b'#') && is_general,
            minus: has(b'-'),
            space: has(b' '),
            zero: has(b'0'),
            ..Spec::PLAIN
        }
    }

    /// Whether the verb's index stands before a width or precision, as in `%[1]2d` and `%[1].2d`.
    pub fn has_early_index(&self) -> bool {
        self.width.holds_index_of_verb()
            && (self.width.amount.is_some() || self.precision.is_some())
    }
}

impl Field {
    /// An index belongs to the `*` of its field. If the field has none, it belongs to the verb.
    fn holds_index_of_verb(self) -> bool {
        matches!(self.index, Some(Index::Position(_))) && self.amount != Some(Amount::Star)
    }
}

/// A format that is being read from left to right.
pub(super) struct Format<'a> {
    rest: &'a [u8],
    /// Set once a search has found no `]` in the rest, so that many `[` do not take quadratic time.
    lacks_bracket: bool,
}

impl<'a> Format<'a> {
    pub fn new(format: &'a [u8]) -> Self {
        Self { rest: format, lacks_bracket: false }
    }

    /// Reads the plain text before the next directive.
    pub fn text(&mut self) -> &'a [u8] {
        self.take_while(|byte| *byte != b'%')
    }

    /// Reads the directive that starts here. Gives `None` at the end of the format.
    pub fn directive(&mut self) -> Option<Directive<'a>> {
        self.rest = self.rest.strip_prefix(b"%")?;
        let flags = self.take_while(|byte| matches!(byte, b'+' | b'-' | b'#' | b' ' | b'0'));
        let width = self.field();
        // A dot that ends the format is the verb.
        let precision = (self.rest != b"." && self.eat(b'.')).then(|| self.field());
        // The verb has one index at most, so in `%[1][2]d` the verb is the second `[`.
        let index =
            if precision.unwrap_or(width).holds_index_of_verb() { None } else { self.index() };
        let verb = first_rune(self.rest).map(|(verb, length)| {
            self.rest = &self.rest[length..];
            verb
        });
        Some(Directive { flags, width, precision, index, verb })
    }

    fn field(&mut self) -> Field {
        let index = self.index();
        if self.eat(b'*') {
            return Field { index, amount: Some(Amount::Star) };
        }
        let digits = self.take_while(u8::is_ascii_digit);
        let amount = number(digits).map(Amount::Digits);
        if amount.is_none() && !digits.is_empty() {
            // A number that is far too long ends the format, as in `%99999999d|`.
            self.rest = &[];
        }
        Field { index, amount }
    }

    /// An index runs to the next `]`, however far away. If there is none, or the format ends in `[]`, only `[` is read.
    fn index(&mut self) -> Option<Index> {
        if !self.eat(b'[') {
            return None;
        }
        if !self.lacks_bracket
            && self.rest != b"]"
            && let Some(end) = memchr::memchr(b']', self.rest)
        {
            let position = number(&self.rest[..end]);
            self.rest = &self.rest[end + 1..];
            return Some(position.map_or(Index::Malformed, Index::Position));
        }
        self.lacks_bracket = true;
        Some(Index::Malformed)
    }

    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| wanted(byte)).count());
        self.rest = rest;
        taken
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }
}

/// The value of decimal digits. A written number may be one digit longer than [`MAX_NUMBER`] allows an operand to be.
fn number(digits: &[u8]) -> Option<usize> {
    let is_number = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    let value: usize = str::from_utf8(digits).ok().filter(|_| is_number)?.parse().ok()?;
    (value / 10 <= MAX_NUMBER).then_some(value)
}
