//! Exact decimal arithmetic, which is why `addf 0.1 0.2` is 0.3.

use num_bigint::{BigInt, Sign};

const DIVISION_PLACES: i64 = 16;

/// `digits` times ten to the power of `exponent`.
pub struct Decimal {
    digits: BigInt,
    exponent: i64,
}

fn power_of_ten(exponent: i64) -> BigInt {
    BigInt::from(10).pow(u32::try_from(exponent.max(0)).unwrap_or(u32::MAX))
}

impl Decimal {
    /// The shortest decimal that reads back as `number`. Infinities and NaN have none.
    pub fn new(number: f64) -> Option<Self> {
        let text = crate::json::shortest_float(number, b'e');
        let (mantissa, exponent) = text.split_once('e')?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse::<i64>().ok()? - fraction.len() as i64;
        Some(Self { digits: format!("{whole}{fraction}").parse().ok()?, exponent })
    }

    /// About how many digits it has when written out, which sets the cost of the next operation.
    pub fn size(&self) -> u64 {
        self.digits.bits() / 3 + self.exponent.unsigned_abs()
    }

    /// The nearest float.
    pub fn to_f64(&self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }

    pub fn plus(self, other: Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        let aligned = |number: Self| number.digits * power_of_ten(number.exponent - exponent);
        Self { digits: aligned(self) + aligned(other), exponent }
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(Self { digits: -other.digits, ..other })
    }

    pub fn times(self, other: Self) -> Self {
        Self { digits: self.digits * other.digits, exponent: self.exponent + other.exponent }
    }

    /// Rounds to 16 places, halves away from zero. `None` when dividing by zero.
    pub fn divided_by(self, other: Self) -> Option<Self> {
        let shift = self.exponent - other.exponent + DIVISION_PLACES;
        let doubled = (self.digits * power_of_ten(shift) * 2_u8)
            .checked_div(&(other.digits * power_of_ten(-shift)))?;
        let away = if doubled.sign() == Sign::Minus { -1_i8 } else { 1 };
        Some(Self { digits: (doubled + away) / 2_u8, exponent: -DIVISION_PLACES })
    }
}
