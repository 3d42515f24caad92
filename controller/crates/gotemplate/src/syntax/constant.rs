//! Number, character and string constants.

use super::scanner::Scanner;
use crate::scan::{just, run_until};
use crate::strconv::{parse_float, parse_int, parse_uint, unquote, unquote_rune};
use crate::{Result, Str, Value};

/// An untyped constant: each form that it can take, depending on where it is used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub int: Option<i64>,
    real: f64,
    imaginary: f64,
    default: Default,
}

/// The type that a constant has where none is asked for.
#[derive(Clone, Copy, Debug)]
enum Default {
    Int,
    Float,
    Complex,
}

impl Number {
    fn whole(int: i64) -> Self {
        Self { int: Some(int), real: int as f64, imaginary: 0.0, default: Default::Int }
    }

    fn inexact(real: f64, imaginary: f64, default: Default) -> Self {
        let is_whole = imaginary == 0.0
            && real.fract() == 0.0
            && (i64::MIN as f64..i64::MAX as f64).contains(&real);
        Self { int: is_whole.then_some(real as i64), real, imaginary, default }
    }

    pub fn float(&self) -> Option<f64> {
        (self.imaginary == 0.0).then_some(self.real)
    }

    /// Its value as an `any`, unless it overflows `int`.
    #[inline]
    pub fn value(&self) -> Option<Value> {
        match self.default {
            Default::Int => self.int.map(Value::Int),
            Default::Float => Some(Value::Float(self.real)),
            Default::Complex => Some(Value::Complex(self.real, self.imaginary)),
        }
    }

    fn real(text: &[u8]) -> Option<Self> {
        let looks_inexact = text.iter().any(|byte| b".eEpP".contains(byte));
        // Go takes the `e` of a hexadecimal integer for an exponent when there is a sign.
        let default =
            if looks_inexact && !text.starts_with(b"0") { Default::Float } else { Default::Int };
        if let Some(int) = parse_int(text) {
            Some(Self { default, ..Self::whole(int) })
        } else if let Some(large) = parse_uint(text) {
            Some(Self::inexact(large as f64, 0.0, default))
        } else {
            parse_float(text)
                .filter(|_| looks_inexact)
                .map(|real| Self::inexact(real, 0.0, Default::Float))
        }
    }

    fn complex(real: &[u8], imaginary: &[u8]) -> Option<Self> {
        Some(Self::inexact(
            parse_float(real)?,
            parse_float(imaginary.strip_suffix(b"i")?)?,
            Default::Complex,
        ))
    }
}

impl<'a> Scanner<'a> {
    pub fn number(&mut self) -> Result<Number> {
        let start = self.at;
        let first = self.numeral();
        let number = match self.rest() {
            [b'+' | b'-', ..] => Number::complex(first, self.numeral()),
            _ if first.ends_with(b"i") => Number::complex(b"0", first),
            _ => Number::real(first),
        };
        number.ok_or_else(|| self.error_in("bad number", start))
    }

    /// Reads every byte that could be part of a number. The caller parses them, and so finds out whether they are one.
    fn numeral(&mut self) -> &'a [u8] {
        let start = self.at;
        let _ = self.eat(b"+") || self.eat(b"-");
        let exponent_marks =
            if matches!(self.rest(), [b'0', b'x' | b'X', ..]) { b"pP" } else { b"eE" };
        loop {
            let ends_in_mark =
                self.alphanumerics().last().is_some_and(|last| exponent_marks.contains(last));
            if !(self.eat(b".") || (ends_in_mark && (self.eat(b"+") || self.eat(b"-")))) {
                return &self.text[start..self.at];
            }
        }
    }

    pub fn character(&mut self) -> Result<Number> {
        let start = self.at;
        let code = unquote_rune(self.quoted(b'\'')?)
            .ok_or_else(|| self.error_in("bad character constant", start))?;
        Ok(Number::whole(code.into()))
    }

    /// Reads a string in double quotes or backquotes. `source` is the text being scanned.
    pub fn string(&mut self, source: &Str) -> Result<Str> {
        let start = self.at;
        match self.rest() {
            [b'`', ..] => {
                let inside = self.quoted(b'`')?;
                if !inside.contains(&b'\r') {
                    return Ok(source.share(inside));
                }
                Ok(inside.iter().copied().filter(|byte| *byte != b'\r').collect::<Vec<_>>().into())
            }
            [b'"', ..] => {
                let inside = self.quoted(b'"')?;
                if run_until(&self.text[start + 1..], [just(b'"'), just(b'\\'), 0x80..=0xff])
                    == inside.len()
                {
                    return Ok(source.share(inside));
                }
                unquote(inside)
                    .map(Str::from)
                    .ok_or_else(|| self.error_in("bad escape in string", start))
            }
            _ => Err(self.error("expected a quoted name")),
        }
    }
}
