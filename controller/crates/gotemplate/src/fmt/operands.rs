//! Checks each parsed directive against the operands of `printf`, and finds those that it uses.

use std::io::Write;

use super::directive::{Amount, Directive, Field, Index, MAX_NUMBER};
use super::spec::Spec;
use crate::Value;

/// The operands of one call. They are used in order, and an index changes where that order goes on.
pub(super) struct Operands<'a> {
    all: &'a [Value],
    ahead: &'a [Value],
    /// Whether any directive has had an index.
    is_indexed: bool,
}

impl<'a> Operands<'a> {
    pub fn new(all: &'a [Value]) -> Self {
        Self { all, ahead: all, is_indexed: false }
    }

    /// The operand that `directive` prints, and how. If the directive is faulty, or is `%%`, its text goes to `out`.
    pub fn bind(
        &mut self,
        directive: &Directive<'_>,
        out: &mut Vec<u8>,
    ) -> Option<(Spec, &'a Value)> {
        // Even a faulty directive uses up the operands of its stars and obeys its valid indices.
        let width = self.amount(directive.width);
        let precision =
            directive.precision.map(|field| self.amount(field).filter(|amount| *amount >= 0));
        self.seek(directive.index);

        if width.is_none() {
            out.extend_from_slice(b"%!(BADWIDTH)");
        }
        if precision == Some(None) {
            out.extend_from_slice(b"%!(BADPREC)");
        }
        let _ = match directive.verb {
            None => out.write_all(b"%!(NOVERB)"),
            Some('%') => out.write_all(b"%"),
            Some(verb) if !self.has_valid_indices(directive) => write!(out, "%!{verb}(BADINDEX)"),
            Some(verb) if self.ahead.is_empty() => write!(out, "%!{verb}(MISSING)"),
            Some(verb) => {
                let (mut spec, width) = (directive.spec(verb), width.unwrap_or(0));
                spec.minus |= width < 0;
                spec.width = width.unsigned_abs();
                spec.precision = precision.flatten().map(isize::unsigned_abs);
                return Some((spec, self.ahead.split_off_first()?));
            }
        };
        None
    }

    /// The operands to report as extra. A format with an index may leave any of them out.
    pub fn unused(&self) -> &'a [Value] {
        if self.is_indexed { &[] } else { self.ahead }
    }

    /// The number that a field stands for, which is 0 if it is empty. Gives `None` for a `*` without a usable operand.
    fn amount(&mut self, field: Field) -> Option<isize> {
        self.seek(field.index);
        match field.amount {
            None => Some(0),
            Some(Amount::Digits(number)) => isize::try_from(number).ok(),
            Some(Amount::Star) => {
                let number = isize::try_from(self.ahead.split_off_first()?.as_integer()?).ok()?;
                (number.unsigned_abs() <= MAX_NUMBER).then_some(number)
            }
        }
    }

    fn seek(&mut self, index: Option<Index>) {
        if let Some(index) = index {
            self.is_indexed = true;
            self.ahead = self.starting_at(index).unwrap_or(self.ahead);
        }
    }

    /// The operand that `index` names, with those after it.
    fn starting_at(&self, index: Index) -> Option<&'a [Value]> {
        let Index::Position(position) = index else { return None };
        self.all.get(position.checked_sub(1)?..).filter(|operands| !operands.is_empty())
    }

    fn has_valid_indices(&self, directive: &Directive<'_>) -> bool {
        let indices = [
            directive.width.index,
            directive.precision.and_then(|field| field.index),
            directive.index,
        ];
        !directive.has_early_index()
            && indices.into_iter().flatten().all(|index| self.starting_at(index).is_some())
    }
}
