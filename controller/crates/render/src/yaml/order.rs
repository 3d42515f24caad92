//! The "natural" order in which Go's YAML libraries write keys: `_u`, `9`, `10`, `A`, `a2`, `a10`.

use std::num::Wrapping;

use gotemplate::unicode::is_letter;

use super::Dialect;

/// Sorts entries by key.
///
/// The order has cycles (`1b` < `2` < `10` < `1b` in one dialect or the other), on which the standard sort may
/// panic, so this is a plain merge sort. It is linear for the usual input, which byte order has sorted already.
pub(super) fn sort<T: Copy>(entries: &mut [(&str, T)], dialect: Dialect) {
    let middle = entries.len() / 2;
    if middle == 0 {
        return;
    }
    sort(&mut entries[..middle], dialect);
    sort(&mut entries[middle..], dialect);
    if !precedes(entries[middle].0, entries[middle - 1].0, dialect) {
        return;
    }
    let (mut right, mut out) = (middle, 0);
    let left_half = entries[..middle].to_vec();
    for left in left_half {
        while right < entries.len() && precedes(entries[right].0, left.0, dialect) {
            entries[out] = entries[right];
            (right, out) = (right + 1, out + 1);
        }
        entries[out] = left;
        out += 1;
    }
}

/// Two keys are ordered by the ranks of what is left of them after their common start.
fn precedes(a: &str, b: &str, dialect: Dialect) -> bool {
    let same_bytes = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let (common, a) = a.split_at(a.floor_char_boundary(same_bytes));
    let b = &b[common.len()..];

    let common_digits = &common[common.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
    let place = Place {
        takes_suffix: dialect == Dialect::Pretty && !common_digits.is_empty(),
        keeps_zeros: [a, b].iter().any(|rest| rest.starts_with('0'))
            && common_digits.contains(|c| c != '0'),
    };
    place.rank(a) < place.rank(b)
}

/// What the rest of a key starts with, from first to last. The key cases in `funcs/recorded.tsv` pin this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Nothing is left: `a` precedes `a2`.
    End,
    /// A letter straight after a number, for `toYamlPretty` only: `k1b` precedes `k12`.
    Suffix(char),
    /// Digits: `k2` precedes `k10`, and `k1` precedes `k01`. Punctuation ranks as a number without digits.
    Number {
        value: Wrapping<i64>,
        digits: usize,
        first: char,
    },
    Letter(char),
}

/// The point at which two keys part.
struct Place {
    /// Whether a letter here is a [`Rank::Suffix`].
    takes_suffix: bool,
    /// Whether a zero here is inside a number and adds to its size, so that `k12` precedes `k102`.
    keeps_zeros: bool,
}

impl Place {
    fn rank(&self, rest: &str) -> Rank {
        match rest.chars().next() {
            None => Rank::End,
            Some(first) if !is_letter(first) => {
                let digits = rest
                    .bytes()
                    .take_while(u8::is_ascii_digit)
                    .map(|digit| i64::from(digit - b'0'));
                // A 1 in front makes zeros count. Helm's order shows that a value wraps around at 64 bits.
                let front = Wrapping(i64::from(self.keeps_zeros));
                let value = digits
                    .clone()
                    .fold(front, |value, digit| value * Wrapping(10) + Wrapping(digit));
                Rank::Number { value, digits: digits.count(), first }
            }
            Some(letter) if self.takes_suffix => Rank::Suffix(letter),
            Some(letter) => Rank::Letter(letter),
        }
    }
}
