//! Characters as Go sees them: its UTF-8 decoding and the classes of Unicode 15.0, which Go 1.26 follows.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

/// The first character of `bytes` and its width. A byte that starts no character is U+FFFD of width 1.
#[inline]
pub fn first_rune(bytes: &[u8]) -> Option<(char, usize)> {
    let first = *bytes.first()?;
    if first.is_ascii() {
        return Some((char::from(first), 1));
    }
    let width = first.leading_ones() as usize;
    let decoded = bytes.get(..width).and_then(|bytes| str::from_utf8(bytes).ok()?.chars().next());
    Some(decoded.map_or((char::REPLACEMENT_CHARACTER, 1), |rune| (rune, width)))
}

/// Each character and its width, as [`first_rune`] gives them.
pub fn runes(mut bytes: &[u8]) -> impl Iterator<Item = (char, usize)> + Clone {
    std::iter::from_fn(move || {
        let (rune, width) = first_rune(bytes)?;
        bytes = &bytes[width..];
        Some((rune, width))
    })
}

/// `unicode.IsPrint`.
pub fn is_print(rune: char) -> bool {
    static PRINT: LazyLock<Ranges> = LazyLock::new(|| Ranges::of(r"\pL\pM\pN\pP\pS"));
    if rune.is_ascii() { !rune.is_ascii_control() } else { PRINT.contains(rune) }
}

/// `unicode.IsLetter`.
pub fn is_letter(rune: char) -> bool {
    static LETTERS: LazyLock<Ranges> = LazyLock::new(|| Ranges::of(r"\pL"));
    if rune.is_ascii() { rune.is_ascii_alphabetic() } else { LETTERS.contains(rune) }
}

/// `unicode.IsDigit`.
pub fn is_digit(rune: char) -> bool {
    static DIGITS: LazyLock<Ranges> = LazyLock::new(|| Ranges::of(r"\p{Nd}"));
    if rune.is_ascii() { rune.is_ascii_digit() } else { DIGITS.contains(rune) }
}

struct Ranges(Vec<ClassUnicodeRange>);

impl Ranges {
    fn of(categories: &str) -> Self {
        match regex_syntax::parse(&format!(r"[[{categories}]&&\p{{Age=15.0}}]"))
            .map(|class| class.into_kind())
        {
            Ok(HirKind::Class(Class::Unicode(class))) => Self(class.ranges().to_vec()),
            _ => Self(Vec::new()),
        }
    }

    fn contains(&self, rune: char) -> bool {
        self.0
            .get(self.0.partition_point(|range| range.end() < rune))
            .is_some_and(|range| range.start() <= rune)
    }
}
