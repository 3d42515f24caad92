//! The named character classes of Go's regular expressions.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

/// The tree node that matches one character of `class`.
pub fn node(class: ClassUnicode) -> Hir {
    Hir::class(Class::Unicode(class))
}

/// The characters from `low` to `high`, leaving out surrogates.
pub fn span(low: u32, high: u32) -> Option<ClassUnicodeRange> {
    let low = char::from_u32(low).unwrap_or('\u{e000}');
    let high = char::from_u32(high).unwrap_or('\u{d7ff}');
    (low <= high).then(|| ClassUnicodeRange::new(low, high))
}

fn from_pairs(bounds: &[u8]) -> ClassUnicode {
    ClassUnicode::new(
        bounds
            .as_chunks()
            .0
            .iter()
            .map(|&[low, high]| ClassUnicodeRange::new(low.into(), high.into())),
    )
}

/// `\s`, which unlike `[:space:]` leaves out the vertical tab.
pub fn white_space() -> ClassUnicode {
    from_pairs(b"\t\n\x0c\r  ")
}

/// The class `[:name:]`.
pub fn ascii(name: &str) -> Option<ClassUnicode> {
    Some(from_pairs(match name {
        "alnum" => b"09AZaz",
        "alpha" => b"AZaz",
        "ascii" => b"\0\x7f",
        "blank" => b"\t\t  ",
        "cntrl" => b"\0\x1f\x7f\x7f",
        "digit" => b"09",
        "graph" => b"!~",
        "lower" => b"az",
        "print" => b" ~",
        "punct" => b"!/:@[`{~",
        "space" => b"\t\r  ",
        "upper" => b"AZ",
        "word" => b"09AZ__az",
        "xdigit" => b"09AFaf",
        _ => return None,
    }))
}

/// The class `\p{name}`: a general category or a script.
pub fn unicode(name: &str) -> Option<ClassUnicode> {
    let name = name.replace(['_', '-', ' '], "").to_ascii_lowercase();
    match name.as_str() {
        "cs" | "surrogate" => Some(ClassUnicode::empty()),
        _ if name.starts_with("is") || !name.bytes().all(|byte| byte.is_ascii_lowercase()) => None,
        _ => property("gc", &name).or_else(|| property("sc", &name)),
    }
}

/// The characters whose Unicode property `name` has `value`.
fn property(name: &str, value: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(&format!(r"\p{{{name}={value}}}")).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => Some(ClassUnicode::new(
            str::from_utf8(&only.0).ok()?.chars().map(|c| ClassUnicodeRange::new(c, c)),
        )),
        _ => None,
    }
}
