//! The "natural" order in which Go's YAML libraries write keys: `_u`, `9`, `10`, `A`, `a2`, `a10`.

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

fn precedes(a: &str, b: &str, dialect: Dialect) -> bool {
    let Some(((at, x), y)) = a.char_indices().zip(b.chars()).find(|((_, x), y)| x != y) else {
        return a.len() < b.len();
    };
    let shared_digits = || a[..at].bytes().rev().take_while(u8::is_ascii_digit);
    match (is_letter(x), is_letter(y)) {
        (true, true) => x < y,
        (false, false) => {
            // Zeros count when they continue a number that has begun.
            let begun = (x == '0' || y == '0') && shared_digits().any(|digit| digit != b'0');
            let number = |rest: &str| {
                rest.bytes().take_while(u8::is_ascii_digit).fold(
                    (i64::from(begun), 0),
                    |(value, length), digit| {
                        (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1)
                    },
                )
            };
            (number(&a[at..]), x) < (number(&b[at..]), y)
        }
        (x_is_letter, _) => {
            x_is_letter == (dialect == Dialect::Pretty && shared_digits().next().is_some())
        }
    }
}
