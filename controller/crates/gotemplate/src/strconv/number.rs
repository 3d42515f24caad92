//! Go's number literals.

use std::borrow::Cow;

/// Appends `number` in decimal.
#[inline]
pub fn format_int(out: &mut Vec<u8>, number: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// `strconv.ParseUint` with base 0: `10`, `0x1f`, `0o17`, `017`, `0b11`, `1_000`.
pub fn parse_uint(text: &[u8]) -> Option<u64> {
    let (radix, digits) = match text {
        [b'0', b'x' | b'X', rest @ ..] => (16, rest),
        [b'0', b'o' | b'O', rest @ ..] => (8, rest),
        [b'0', b'b' | b'B', rest @ ..] => (2, rest),
        [b'0', _, ..] => (8, &text[1..]),
        _ => (10, text),
    };
    let digits = without_underscores(digits, radix, radix != 10)?;
    digits.first().filter(|first| first.is_ascii_hexdigit())?;
    u64::from_str_radix(str::from_utf8(&digits).ok()?, radix).ok()
}

/// `strconv.ParseInt` with base 0: as [`parse_uint`], after an optional sign.
pub fn parse_int(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    let size = parse_uint(digits)?;
    if negative { 0i64.checked_sub_unsigned(size) } else { i64::try_from(size).ok() }
}

/// `strconv.ParseFloat`: decimal or hexadecimal, `inf` or `nan`. A number too large is refused.
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let (negative, rest) = split_sign(text);
    let is = |word: &str| rest.eq_ignore_ascii_case(word.as_bytes());
    let size = match rest {
        [b'0', b'x' | b'X', digits @ ..] => hexadecimal(&without_underscores(digits, 16, true)?)?,
        [b'0'..=b'9' | b'.', ..] => {
            str::from_utf8(&without_underscores(rest, 10, false)?).ok()?.parse().ok()?
        }
        _ if is("inf") || is("infinity") => {
            return Some(if negative { f64::NEG_INFINITY } else { f64::INFINITY });
        }
        _ => return (is("nan") && rest.len() == text.len()).then_some(f64::NAN),
    };
    size.is_finite().then_some(if negative { -size } else { size })
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// An underscore must stand between two digits, or between a base prefix and a digit.
fn without_underscores(text: &[u8], radix: u32, after_prefix: bool) -> Option<Cow<'_, [u8]>> {
    if !text.contains(&b'_') {
        return Some(text.into());
    }
    let digit_at = |at: usize| text.get(at).is_some_and(|byte| char::from(*byte).is_digit(radix));
    let well_placed =
        |at: usize| at.checked_sub(1).map_or(after_prefix, digit_at) && digit_at(at + 1);
    memchr::memchr_iter(b'_', text)
        .all(well_placed)
        .then(|| text.iter().copied().filter(|byte| *byte != b'_').collect::<Vec<_>>().into())
}

/// Reads `1.8p3`, rounding to nearest even.
fn hexadecimal(text: &[u8]) -> Option<f64> {
    let (digits, power) = str::from_utf8(text).ok()?.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (negative, power) = split_sign(power.as_bytes());
    if whole.len() + fraction.len() == 0 || power.is_empty() {
        return None;
    }
    let power = power.iter().try_fold(0i64, |sum, byte| {
        Some((sum * 10 + i64::from(char::from(*byte).to_digit(10)?)).min(i64::from(u32::MAX)))
    })?;
    let mut exponent = if negative { -power } else { power } - 4 * fraction.len() as i64;
    let mut mantissa = 0u128;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(digit.to_digit(16)?);
        if mantissa >> 64 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Digits beyond a float's precision matter only for rounding a value that lies halfway.
            mantissa |= u128::from(digit != 0);
            exponent += 4;
        }
    }
    let excess = (128 - i64::from(mantissa.leading_zeros()) - 53).max(-1074 - exponent);
    if mantissa == 0 || excess > 100 {
        return Some(0.0);
    }
    if excess > 0 {
        mantissa = (mantissa + (1 << (excess - 1)) - 1 + (mantissa >> excess & 1)) >> excess;
        exponent += excess;
    }
    let exponent = exponent.min(2000) as i32;
    Some(mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}
