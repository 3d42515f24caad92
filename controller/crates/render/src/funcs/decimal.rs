//! Exact decimal arithmetic, which is why `addf 0.1 0.2` is 0.3.

use crypto_bigint::{BoxedUint, ConcatenatingMul, NonZero, Resize};

const DIVISION_PLACES: i64 = 16;

/// `digits` times ten to the power of `exponent`. Zero is never negative.
pub struct Decimal {
    is_negative: bool,
    digits: BoxedUint,
    exponent: i64,
}

/// `digits` with `count` zeros after them. A negative count adds none.
fn with_zeros(digits: &BoxedUint, count: i64) -> BoxedUint {
    let power = format!("1{}", "0".repeat(usize::try_from(count).unwrap_or(0)));
    digits.concatenating_mul(
        &BoxedUint::from_str_radix_vartime(&power, 10).expect("it is all digits"),
    )
}

impl Decimal {
    /// The shortest decimal that reads back as `number`. Infinities and NaN have none.
    pub fn new(number: f64) -> Option<Self> {
        let text = crate::json::shortest_float(number.abs(), b'e');
        let (mantissa, exponent) = text.split_once('e')?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse::<i64>().ok()? - fraction.len() as i64;
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        Some(Self::from_parts(number < 0.0, digits.into(), exponent))
    }

    /// The library widens the result of every operation, so this cuts `digits` down to the words that it uses.
    fn from_parts(is_negative: bool, digits: BoxedUint, exponent: i64) -> Self {
        let bits = digits.bit_width();
        Self { is_negative: is_negative && bits > 0, digits: digits.resize(bits.max(1)), exponent }
    }

    /// About how many digits it has when written out, which sets the cost of the next operation.
    pub fn size(&self) -> u64 {
        u64::from(self.digits.bit_width()) / 3 + self.exponent.unsigned_abs()
    }

    /// The nearest float.
    pub fn to_f64(&self) -> f64 {
        let sign = if self.is_negative { "-" } else { "" };
        let digits = self.digits.to_string_radix_vartime(10);
        format!("{sign}{digits}e{}", self.exponent).parse().unwrap_or(f64::NAN)
    }

    pub fn plus(self, other: Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        let [a, b] =
            [&self, &other].map(|number| with_zeros(&number.digits, number.exponent - exponent));
        if self.is_negative == other.is_negative {
            Self::from_parts(self.is_negative, a.concatenating_add(&b), exponent)
        } else if a >= b {
            Self::from_parts(self.is_negative, a.wrapping_sub(&b), exponent)
        } else {
            Self::from_parts(other.is_negative, b.wrapping_sub(&a), exponent)
        }
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(Self::from_parts(!other.is_negative, other.digits, other.exponent))
    }

    pub fn times(self, other: Self) -> Self {
        let digits = self.digits.concatenating_mul(&other.digits);
        Self::from_parts(
            self.is_negative != other.is_negative,
            digits,
            self.exponent + other.exponent,
        )
    }

    /// Rounds to 16 places, halves away from zero. `None` when dividing by zero.
    pub fn divided_by(self, other: Self) -> Option<Self> {
        let shift = self.exponent - other.exponent + DIVISION_PLACES;
        let divisor = NonZero::new(with_zeros(&other.digits, -shift)).into_option()?;
        let (quotient, remainder) = with_zeros(&self.digits, shift).div_rem_vartime(&divisor);
        let rounds_up = remainder.concatenating_add(&remainder) >= *divisor;
        let digits = quotient.concatenating_add(BoxedUint::from(u8::from(rounds_up)));
        Some(Self::from_parts(self.is_negative != other.is_negative, digits, -DIVISION_PLACES))
    }
}
