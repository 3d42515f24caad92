//! Characters as Go sees them: general categories, and case mappings that give one character.

use std::sync::LazyLock;

pub use gotemplate::unicode::{is_digit, is_letter};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// The characters whose Unicode property `name` has `value`.
pub fn property(name: &str, value: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(&format!(r"\p{{{name}={value}}}")).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => Some(ClassUnicode::new(
            str::from_utf8(&only.0).ok()?.chars().map(|c| ClassUnicodeRange::new(c, c)),
        )),
        _ => None,
    }
}

/// Defines a test that answers for ASCII at once, and builds its table for the first other character.
macro_rules! character_test {
    ($(#[$doc:meta])* $test:ident, $name:literal = $value:literal, $ascii:expr) => {
        $(#[$doc])*
        pub fn $test(c: char) -> bool {
            static CLASS: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| property($name, $value));
            if c.is_ascii() { $ascii(&c) } else { CLASS.as_ref().is_some_and(|class| contains(class, c)) }
        }
    };
}

character_test!(is_upper, "gc" = "Lu", char::is_ascii_uppercase);
character_test!(is_lower, "gc" = "Ll", char::is_ascii_lowercase);
character_test!(is_title, "gc" = "Lt", |_| false);
character_test!(is_number, "gc" = "N", char::is_ascii_digit);
character_test!(is_punctuation, "gc" = "P", |c: &char| c.is_ascii_punctuation()
    && !"$+<=>^`|~".contains(*c));
character_test!(
    /// Whether the character is in the Unicode version that Helm was built with.
    is_known,
    "age" = "15.0",
    |_| true
);

fn contains(class: &ClassUnicode, c: char) -> bool {
    let ranges = class.ranges();
    ranges
        .get(ranges.partition_point(|range| range.end() < c))
        .is_some_and(|range| range.start() <= c)
}

fn single(c: char, mut mapped: impl Iterator<Item = char>) -> char {
    match (mapped.next(), mapped.next()) {
        (Some(only), None) if only != c && is_known(c) && is_known(only) => only,
        _ => c,
    }
}

/// `ß` and others whose capital form is several characters stay as they are.
pub fn to_upper(c: char) -> char {
    let after = |distance| char::from_u32(u32::from(c) + distance).unwrap_or(c);
    match c {
        // Greek vowels with a subscript iota have a one-character capital as well.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => after(8),
        'ᾳ' | 'ῃ' | 'ῳ' => after(9),
        _ => single(c, c.to_uppercase()),
    }
}

pub fn to_lower(c: char) -> char {
    if c == 'İ' { 'i' } else { single(c, c.to_lowercase()) }
}

/// The capital at the start of a word, which differs for digraphs and Georgian.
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

/// Each character with its bytes. Every byte that is not UTF-8 counts as one U+FFFD.
pub fn characters(text: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    gotemplate::unicode::runes(text)
        .scan(text, |rest, (c, width)| Some((c, rest.split_off(..width)?)))
}

/// The last of [`characters`], found from the end.
pub fn last_character(text: &[u8]) -> Option<(char, &[u8])> {
    characters(&text[text.len().saturating_sub(4)..]).last()
}

/// As [`characters`], without the bytes.
pub fn chars(text: &[u8]) -> impl Iterator<Item = char> {
    characters(text).map(|(c, _)| c)
}
