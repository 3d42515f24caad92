//! Prints numbers and strings under a [`Spec`]. Each function tells whether the verb suits the type, and writes
//! nothing if it does not.

use std::io::Write;
use std::iter::repeat_n;

use super::Spec;
use crate::strconv::{format_float, quote_with};
use crate::unicode::{is_print, runes};

/// Widens what was written from `start` on. Zeros are used if the spec asks for them and `zeros` allows it.
fn pad(out: &mut Vec<u8>, start: usize, spec: Spec, zeros: bool) {
    if spec.width == 0 {
        return;
    }
    let missing = spec.width - runes(&out[start..]).take(spec.width).count();
    if spec.minus {
        out.extend(repeat_n(b' ', missing));
    } else {
        out.splice(start..start, repeat_n(if zeros && spec.zero { b'0' } else { b' ' }, missing));
    }
}

/// Text that is padded but never cut.
pub(super) fn word(out: &mut Vec<u8>, word: &[u8], spec: Spec) {
    let start = out.len();
    out.extend_from_slice(word);
    pad(out, start, spec, true);
}

fn sign(negative: bool, spec: Spec) -> &'static str {
    match (negative, spec.plus, spec.space) {
        (true, ..) => "-",
        (_, true, _) => "+",
        (.., true) => " ",
        _ => "",
    }
}

pub(super) fn integer(out: &mut Vec<u8>, number: i128, signed: bool, mut spec: Spec) -> bool {
    if spec.verb == 'v' && spec.go_syntax && !signed {
        spec = Spec { verb: 'x', sharp: true, ..spec };
    }
    if matches!(spec.verb, 'c' | 'q' | 'U') {
        character(out, number as u64, spec);
        return true;
    }
    let size = number.unsigned_abs() as u64;
    let (digits, prefix) = match spec.verb {
        'v' | 'd' => (itoa::Buffer::new().format(size).to_owned(), ""),
        'b' => (format!("{size:b}"), "0b"),
        'o' | 'O' => (format!("{size:o}"), "0"),
        'x' => (format!("{size:x}"), "0x"),
        'X' => (format!("{size:X}"), "0X"),
        _ => return false,
    };
    let start = out.len();
    if size != 0 || spec.precision != Some(0) {
        let sign = sign(number < 0, spec);
        let filled =
            if spec.zero && !spec.minus { spec.width.saturating_sub(sign.len()) } else { 0 };
        let zeros = spec.precision.unwrap_or(filled).saturating_sub(digits.len());
        out.extend_from_slice(sign.as_bytes());
        if spec.verb == 'O' {
            out.extend_from_slice(b"0o");
        }
        if spec.sharp && !(prefix == "0" && (zeros > 0 || size == 0)) {
            out.extend_from_slice(prefix.as_bytes());
        }
        out.extend(repeat_n(b'0', zeros).chain(digits.bytes()));
    }
    pad(out, start, spec, false);
    true
}

fn character(out: &mut Vec<u8>, code: u64, spec: Spec) {
    let rune = u32::try_from(code).ok().and_then(char::from_u32);
    let mut buffer = [0; 4];
    let encoded = rune.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut buffer);
    let start = out.len();
    match spec.verb {
        'c' => out.extend_from_slice(encoded.as_bytes()),
        'q' => quote_with(out, encoded.as_bytes(), b'\'', spec.plus),
        _ => {
            let digits = format!("{code:04X}");
            out.extend_from_slice(b"U+");
            out.extend(
                repeat_n(b'0', spec.precision.unwrap_or(0).saturating_sub(digits.len()))
                    .chain(digits.bytes()),
            );
            if spec.sharp && rune.is_some_and(is_print) {
                let _ = write!(out, " '{encoded}'");
            }
        }
    }
    pad(out, start, spec, spec.verb != 'U');
}

pub(super) fn float(out: &mut Vec<u8>, number: f64, spec: Spec) -> bool {
    let (form, precision) = match spec.verb {
        'v' => (b'g', spec.precision),
        'b' | 'g' | 'G' | 'x' | 'X' => (spec.verb as u8, spec.precision),
        'e' | 'E' | 'f' => (spec.verb as u8, spec.precision.or(Some(6))),
        'F' => (b'f', spec.precision.or(Some(6))),
        _ => return false,
    };
    let start = out.len();
    let sign = sign(number.is_sign_negative() && !number.is_nan(), spec);
    if !number.is_finite() {
        let sign = if sign.is_empty() && !number.is_nan() { "+" } else { sign };
        let _ = write!(out, "{sign}{}", if number.is_nan() { "NaN" } else { "Inf" });
        pad(out, start, spec, false);
        return true;
    }
    out.extend_from_slice(sign.as_bytes());
    let body = out.len();
    format_float(out, number.abs(), form, precision);
    if spec.sharp && form != b'b' {
        let digits = if matches!(form, b'g' | b'G' | b'x') { precision.unwrap_or(6) } else { 0 };
        keep_point(out, body, if form.eq_ignore_ascii_case(&b'x') { b'p' } else { b'e' }, digits);
    }
    if spec.zero && !spec.minus {
        pad(out, body, Spec { width: spec.width.saturating_sub(sign.len()), ..spec }, true);
    } else {
        pad(out, start, spec, false);
    }
    true
}

/// The `#` flag: always a point, and trailing zeros up to `digits` significant ones. Go counts the `x` of `0x` as one.
fn keep_point(out: &mut Vec<u8>, body: usize, exponent_mark: u8, digits: usize) {
    let length =
        out[body..].iter().take_while(|byte| !byte.eq_ignore_ascii_case(&exponent_mark)).count();
    let mantissa = &out[body..body + length];
    let significant =
        mantissa.iter().filter(|byte| **byte != b'.').skip_while(|byte| **byte == b'0').count();
    let zeros = digits.saturating_sub(if mantissa == b"0" { 1 } else { significant });
    let point = (!mantissa.contains(&b'.')).then_some(b'.');
    out.splice(body + length..body + length, point.into_iter().chain(repeat_n(b'0', zeros)));
}

pub(super) fn complex(out: &mut Vec<u8>, real: f64, imaginary: f64, spec: Spec) -> bool {
    out.push(b'(');
    if !float(out, real, spec) {
        out.pop();
        return false;
    }
    float(out, imaginary, Spec { plus: true, ..spec });
    out.extend_from_slice(b"i)");
    true
}

pub(super) fn string(out: &mut Vec<u8>, text: &[u8], spec: Spec) -> bool {
    let start = out.len();
    let cut = || {
        &text[..spec
            .precision
            .map_or(text.len(), |count| runes(text).take(count).map(|rune| rune.1).sum())]
    };
    match spec.verb {
        'v' if !spec.go_syntax => out.extend_from_slice(cut()),
        's' => out.extend_from_slice(cut()),
        'q' if spec.sharp && fits_backquotes(cut()) => out.extend([b"`", cut(), b"`"].concat()),
        'v' | 'q' => quote_with(out, cut(), b'"', spec.plus),
        'x' | 'X' => {
            for (index, byte) in text.iter().take(spec.precision.unwrap_or(usize::MAX)).enumerate()
            {
                if spec.space && index > 0 {
                    out.push(b' ');
                }
                if spec.sharp && (spec.space || index == 0) {
                    out.extend_from_slice(b"0x");
                }
                out.extend(
                    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]),
                );
            }
            if spec.verb == 'X' {
                out[start..].make_ascii_uppercase();
            }
        }
        _ => return false,
    }
    pad(out, start, spec, true);
    true
}

fn fits_backquotes(text: &[u8]) -> bool {
    let is_unfit =
        |rune: char| (rune.is_ascii_control() && rune != '\t') || matches!(rune, '`' | '\u{feff}');
    str::from_utf8(text).is_ok_and(|text| !text.contains(is_unfit))
}
