//! Characters as Go sees them: its UTF-8 decoding and the classes of Unicode 15.0, which Go 1.26 follows.

use std::ops::RangeInclusive;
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

/// Printable blocks that descriptions and values often draw on: Latin, Cyrillic, punctuation, symbols and emoji.
const COMMON_PRINT: [RangeInclusive<char>; 8] = [
    ' '..='~',
    '\u{a1}'..='\u{ac}',
    '\u{ae}'..='\u{377}',
    '\u{3a3}'..='\u{52f}',
    '\u{2010}'..='\u{2027}',
    '\u{2100}'..='\u{218b}',
    '\u{2460}'..='\u{2b73}',
    '\u{1f300}'..='\u{1f6d7}',
];

static PRINT: LazyLock<Ranges> = LazyLock::new(|| Ranges::of(r"\pL\pM\pN\pP\pS"));

/// `unicode.IsPrint`. Building its table takes as long as rendering a small chart, so common characters avoid it.
pub fn is_print(rune: char) -> bool {
    COMMON_PRINT.iter().any(|block| block.contains(&rune))
        || (!rune.is_ascii() && PRINT.contains(rune))
}

/// Defines a test that answers for ASCII at once, and builds its table for the first other character.
macro_rules! character_test {
    ($go_name:literal, $name:ident, $categories:literal, $ascii:expr) => {
        #[doc = concat!("`unicode.", $go_name, "`.")]
        pub fn $name(rune: char) -> bool {
            static RANGES: LazyLock<Ranges> = LazyLock::new(|| Ranges::of($categories));
            if rune.is_ascii() { $ascii(&rune) } else { RANGES.contains(rune) }
        }
    };
}

character_test!("IsLetter", is_letter, r"\pL", char::is_ascii_alphabetic);
character_test!("IsUpper", is_upper, r"\p{Lu}", char::is_ascii_uppercase);
character_test!("IsLower", is_lower, r"\p{Ll}", char::is_ascii_lowercase);
character_test!("IsTitle", is_title, r"\p{Lt}", |_| false);
character_test!("IsDigit", is_digit, r"\p{Nd}", char::is_ascii_digit);
character_test!("IsNumber", is_number, r"\pN", char::is_ascii_digit);
character_test!("IsPunct", is_punctuation, r"\pP", |c: &char| {
    c.is_ascii_punctuation() && !"$+<=>^`|~".contains(*c)
});

/// Go maps one character to one, and only among the characters that it knows.
fn single(c: char, mut mapped: impl Iterator<Item = char>) -> char {
    static KNOWN: LazyLock<Ranges> = LazyLock::new(|| Ranges::of(r"\p{Any}"));
    let known = |c: char| c.is_ascii() || KNOWN.contains(c);
    match (mapped.next(), mapped.next()) {
        (Some(only), None) if only != c && known(c) && known(only) => only,
        _ => c,
    }
}

/// `unicode.ToUpper`. `ß` and others whose capital form is several characters stay as they are.
pub fn to_upper(c: char) -> char {
    let after = |distance| char::from_u32(u32::from(c) + distance).unwrap_or(c);
    match c {
        // Greek vowels with a subscript iota have a one-character capital as well.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => after(8),
        'ᾳ' | 'ῃ' | 'ῳ' => after(9),
        _ => single(c, c.to_uppercase()),
    }
}

/// `unicode.ToLower`.
pub fn to_lower(c: char) -> char {
    if c == 'İ' { 'i' } else { single(c, c.to_lowercase()) }
}

/// `unicode.ToTitle`: the capital at the start of a word, which differs for digraphs and Georgian.
pub fn to_title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        'ა'..='ჿ' => c,
        _ => to_upper(c),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_blocks_agree_with_the_table() {
        let unprintable: Vec<_> =
            COMMON_PRINT.into_iter().flatten().filter(|c| !PRINT.contains(*c)).collect();
        assert_eq!(unprintable, [' '], "only the space is printable without being in a category");
    }
}
