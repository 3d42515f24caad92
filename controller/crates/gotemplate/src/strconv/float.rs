//! `strconv.FormatFloat`. Libraries supply the correctly rounded digits; this lays them out as Go does.

use std::io::Write;

/// Appends `number` in the form `verb`, one of `e E f g G b x X`. With no precision, the digits are the fewest that
/// read back as the same number.
pub fn format_float(out: &mut Vec<u8>, number: f64, verb: u8, precision: Option<usize>) {
    if !number.is_finite() {
        let infinity = if number > 0.0 { b"+Inf" } else { b"-Inf" };
        return out.extend_from_slice(if number.is_nan() { b"NaN" } else { infinity });
    }
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let (start, size) = (out.len(), number.abs());
    match (verb.to_ascii_lowercase(), precision) {
        (b'f' | b'g', None) if size < 1e6 && size.fract() == 0.0 => {
            super::format_int(out, size as i64)
        }
        (b'f', None) => Decimal::new(size, None).plain(out),
        (b'f', Some(places)) => {
            let exact = places.min(MAX_DIGITS);
            let _ = write!(out, "{size:.exact$}");
            out.resize(out.len() + places - exact, b'0');
        }
        (b'e', _) => Decimal::new(size, precision.map(|places| places + 1)).scientific(out),
        (b'b', _) => {
            let (mantissa, exponent) = binary_parts(size);
            let _ = write!(out, "{mantissa}p{exponent:+}");
        }
        (b'x', _) => hexadecimal(out, size, precision),
        _ => general(out, size, precision.map(|digits| digits.max(1))),
    }
    if verb.is_ascii_uppercase() {
        out[start..].make_ascii_uppercase();
    }
}

/// No `f64` has more digits than this, and Rust refuses a precision past 65535.
const MAX_DIGITS: usize = 1100;

/// `digits[0].digits[1..]` times ten to the `exponent`.
struct Decimal {
    digits: Vec<u8>,
    exponent: i64,
}

impl Decimal {
    fn new(size: f64, count: Option<usize>) -> Self {
        // Of two shortest forms that are equally close, Go and zmij take the even one; Rust's own does not.
        let mut decimal = match count {
            Some(count) => Self::read(&format!("{size:.*e}", count.min(MAX_DIGITS) - 1)),
            None => Self::read(zmij::Buffer::new().format_finite(size)),
        };
        decimal.digits.resize(count.unwrap_or(decimal.significant()), b'0');
        decimal
    }

    fn read(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let mut digits: Vec<u8> = mantissa.bytes().filter(u8::is_ascii_digit).collect();
        let whole = mantissa.find('.').unwrap_or(mantissa.len());
        let zeros = digits.iter().position(|digit| *digit != b'0').unwrap_or(0);
        digits.drain(..zeros);
        Self { digits, exponent: exponent.parse().unwrap_or(0) + whole as i64 - 1 - zeros as i64 }
    }

    /// The number of digits without trailing zeros.
    fn significant(&self) -> usize {
        self.digits.iter().rposition(|digit| *digit != b'0').map_or(1, |last| last + 1)
    }

    fn scientific(&self, out: &mut Vec<u8>) {
        with_point(out, &self.digits, 1);
        let _ = write!(out, "e{:+03}", self.exponent);
    }

    fn plain(mut self, out: &mut Vec<u8>) {
        let zeros = self.exponent.min(0).unsigned_abs() as usize;
        let whole = self.exponent.max(0) as usize + 1;
        self.digits.splice(..0, std::iter::repeat_n(b'0', zeros));
        self.digits.resize(self.digits.len().max(whole), b'0');
        with_point(out, &self.digits, whole);
    }
}

fn with_point(out: &mut Vec<u8>, digits: &[u8], whole: usize) {
    let (before, after) = digits.split_at(whole);
    out.extend_from_slice(before);
    if !after.is_empty() {
        out.push(b'.');
        out.extend_from_slice(after);
    }
}

fn general(out: &mut Vec<u8>, size: f64, count: Option<usize>) {
    let mut decimal = Decimal::new(size, count.map(|count| count.min(MAX_DIGITS)));
    decimal.digits.truncate(decimal.significant());
    if (-4..count.unwrap_or(6) as i64).contains(&decimal.exponent) {
        decimal.plain(out)
    } else {
        decimal.scientific(out)
    }
}

/// The whole number and the power of two whose product is `size`.
fn binary_parts(size: f64) -> (u64, i64) {
    let (fraction, biased) = (size.to_bits() & ((1 << 52) - 1), (size.to_bits() >> 52) as i64);
    if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) }
}

fn hexadecimal(out: &mut Vec<u8>, size: f64, places: Option<usize>) {
    const PLACES: usize = 13;
    let (mut mantissa, mut exponent) = binary_parts(size);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent += 52 - i64::from(shift);
    }
    if let Some(places) = places.filter(|places| *places < PLACES) {
        // Round to nearest, ties to even.
        let unit = 1u64 << (4 * (PLACES - places));
        mantissa = (mantissa + unit / 2 - 1 + u64::from(mantissa & unit != 0)) & !(unit - 1);
        if mantissa >> 53 != 0 {
            (mantissa, exponent) = (mantissa >> 1, exponent + 1);
        }
    }
    let mut digits = format!("{mantissa:014x}").into_bytes();
    let shortest = digits.iter().rposition(|digit| *digit != b'0').unwrap_or(0);
    digits.resize(places.unwrap_or(shortest) + 1, b'0');
    out.extend_from_slice(b"0x");
    with_point(out, &digits, 1);
    let _ = write!(out, "p{exponent:+03}");
}
