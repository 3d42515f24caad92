//! What an unquoted or tagged scalar means in Helm's dialect of YAML 1.1.

use std::borrow::Cow;

use crate::{base64, json};

/// A leaf of a document. Dates and sexagesimal numbers are text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Only for what is too large for `Int`.
    Uint(u64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    /// Reads a scalar that has neither quotes nor a tag.
    #[inline(always)]
    pub(super) fn plain(text: Cow<'a, str>) -> Self {
        typed(&text).unwrap_or(Scalar::Text(text))
    }

    /// Reads a scalar tagged `!!tag`. `None` if it is not of that type.
    pub(super) fn tagged(text: Cow<'a, str>, tag: &str) -> Option<Self> {
        match (tag, typed(&text)) {
            ("null", Some(scalar @ Scalar::Null))
            | ("bool", Some(scalar @ Scalar::Bool(_)))
            | ("int", Some(scalar @ (Scalar::Int(_) | Scalar::Uint(_))))
            | ("float", Some(scalar @ Scalar::Float(_))) => Some(scalar),
            ("float", Some(Scalar::Int(int))) => Some(Scalar::Float(int as f64)),
            ("null" | "bool" | "int" | "float", _) => None,
            ("timestamp", _) => is_timestamp(&text).then_some(Scalar::Text(text)),
            ("binary", _) => {
                let bytes = base64::decode_base64(text.as_bytes())?;
                Some(Scalar::Text(json::lossy(&bytes).into_owned().into()))
            }
            _ => Some(Scalar::Text(text)),
        }
    }

    /// The scalar where only a string will do: as a key, or in a string field. Null gives the empty string.
    ///
    /// Helm prints a float with 32-bit precision here, so `appVersion: 1.10` reads `1.1`.
    #[inline]
    pub(crate) fn to_text(&self) -> Cow<'_, str> {
        match self {
            Scalar::Null => "".into(),
            Scalar::Bool(flag) => flag.to_string().into(),
            Scalar::Int(int) => int.to_string().into(),
            Scalar::Uint(int) => int.to_string().into(),
            Scalar::Float(float) => {
                let narrow = *float as f32;
                float_text(narrow.to_string().parse().unwrap_or(f64::from(narrow))).into()
            }
            Scalar::Text(text) => Cow::Borrowed(text),
        }
    }
}

/// A float as Go's YAML libraries print it.
pub(super) fn float_text(float: f64) -> String {
    match float {
        f64::INFINITY => ".inf".into(),
        f64::NEG_INFINITY => "-.inf".into(),
        _ if float.is_nan() => ".nan".into(),
        _ => json::shortest_float(float, b'g'),
    }
}

/// Whether some YAML 1.1 reader would take this text, unquoted, for anything but a string.
pub(super) fn looks_typed(text: &str) -> bool {
    typed(text).is_some() || is_timestamp(text) || is_sexagesimal(text)
}

/// The meaning of unquoted text, unless that is the text itself.
#[inline(always)]
pub(super) fn typed(text: &str) -> Option<Scalar<'static>> {
    match text.as_bytes().first() {
        None => Some(Scalar::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => number(text),
        Some(_) if text.len() > 5 => None,
        Some(_) => match text {
            "~" | "null" | "Null" | "NULL" => Some(Scalar::Null),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Some(Scalar::Bool(true))
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False"
            | "FALSE" => Some(Scalar::Bool(false)),
            _ => None,
        },
    }
}

fn number(text: &str) -> Option<Scalar<'static>> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(Scalar::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => {
            return Some(Scalar::Float(f64::INFINITY));
        }
        "-.inf" | "-.Inf" | "-.INF" => return Some(Scalar::Float(f64::NEG_INFINITY)),
        _ => {}
    }
    if !text.contains('_') {
        return integer(text).or_else(|| float(text));
    }
    // Underscores may stand anywhere, but after a leading point only between digits.
    let between_digits = |(at, _)| {
        let digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        digit(at - 1) && digit(at + 1)
    };
    if text.starts_with('.') && !text.match_indices('_').all(between_digits) {
        return None;
    }
    let bare = text.replace('_', "");
    integer(&bare).or_else(|| float(&bare))
}

fn integer(text: &str) -> Option<Scalar<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // Go's reader lets a sign follow the binary prefix.
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Scalar::Int);
    }
    let size = u64::from_str_radix(digits, radix).ok()?;
    let signed = if text.starts_with('-') { -i128::from(size) } else { i128::from(size) };
    match i64::try_from(signed) {
        Ok(int) => Some(Scalar::Int(int)),
        Err(_) => (unsigned.len() == text.len()).then_some(Scalar::Uint(size)),
    }
}

fn float(text: &str) -> Option<Scalar<'static>> {
    // Rust's grammar is the same, but for the words `inf` and `nan` and for overflow, none of which is finite.
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float)
}

/// `1:30` or `-1_000:05:59.5`.
fn is_sexagesimal(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = |part: &str| part.bytes().all(|b| b.is_ascii_digit() || b == b'_');
    let under_sixty =
        |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    whole
        .split_once(':')
        .is_some_and(|(first, rest)| digits(first) && rest.split(':').all(under_sixty))
        && digits(fraction)
}

/// A real date, alone, with a space and a time, or with a `T`, a time and a zone.
fn is_timestamp(text: &str) -> bool {
    if text.as_bytes().get(4) != Some(&b'-') {
        return false;
    }
    let (date, time) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
    let is_date = fields(date, '-', [4, 2, 2]).is_some_and(|[year, month, day]| {
        jiff::civil::Date::new(year, month as i8, day as i8).is_ok()
    });
    is_date
        && match time.as_bytes().first() {
            None => true,
            Some(b' ') => is_clock(time.trim_start_matches(' ')),
            Some(_) => time
                .find(['Z', '+', '-'])
                .is_some_and(|at| is_clock(&time[1..at]) && is_zone(&time[at..])),
        }
}

/// A timestamp in the strict form that JSON uses.
pub(crate) fn is_rfc3339(text: &str) -> bool {
    let bytes = text.as_bytes();
    is_timestamp(text)
        && bytes.len() >= 20
        && (bytes[10], bytes[16]) == (b'T', b':')
        && bytes[18].is_ascii_digit()
}

fn is_clock(text: &str) -> bool {
    let (clock, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    matches!(fields(clock, ':', [2, 2, 2]), Some([..24, ..60, ..60])) && is_digits(fraction)
}

fn is_zone(text: &str) -> bool {
    let offset = text.strip_prefix(['+', '-']).filter(|offset| offset.len() == 5);
    text == "Z"
        || matches!(offset.and_then(|offset| fields(offset, ':', [2, 2])), Some([..=24, ..=60]))
}

/// Splits text into exactly `N` numbers, none with more digits than its width.
fn fields<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[i16; N]> {
    let mut parts = text.split(separator);
    let mut numbers = [0; N];
    for (number, width) in numbers.iter_mut().zip(widths) {
        *number =
            parts.next().filter(|part| part.len() <= width && is_digits(part))?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}
