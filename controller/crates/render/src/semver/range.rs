//! Version ranges: alternatives joined by `||`, each a list of comparisons that must all hold.

use std::borrow::Cow;

use super::{Error, Spelling, Version};

const MAX_BYTES: usize = 512;
const MAX_ALTERNATIVES: usize = 32;
const BLANKS: [char; 5] = [' ', '\t', '\n', '\r', '\x0c'];

/// A set of versions, such as `>=1.2 <2 || ^3.1`.
#[derive(Debug, Clone)]
pub struct Range {
    alternatives: Vec<Vec<Comparison>>,
}

#[derive(Debug, Clone)]
struct Comparison {
    operator: Operator,
    /// Numbers that were left out or given as wildcards are 0.
    bound: Version,
    /// How many numbers precede the first wildcard or omission.
    given: usize,
}

#[derive(Debug, Clone, Copy)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come before their prefixes.
const OPERATORS: [(&str, Operator); 12] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    ("=", Operator::Equal),
    ("", Operator::Equal),
];

impl Range {
    /// Reads a range. The empty text is not one.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let too_long = |limit, unit| Err(Error::TooLong { what: "version range", limit, unit });
        if text.len() > MAX_BYTES {
            return too_long(MAX_BYTES, "bytes");
        }
        let alternatives: Option<Vec<_>> =
            expand_hyphens(text).split("||").map(comparisons).collect();
        match alternatives {
            None => Err(Error::Range(text.to_owned())),
            Some(alternatives) if alternatives.len() > MAX_ALTERNATIVES => {
                too_long(MAX_ALTERNATIVES, "alternatives")
            }
            Some(alternatives) => Ok(Self { alternatives }),
        }
    }

    /// Whether `version` is in the range. A pre-release only matches an alternative that names one.
    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|all| {
            (version.prerelease.is_empty()
                || all.iter().any(|one| !one.bound.prerelease.is_empty()))
                && all.iter().all(|one| one.holds(version))
        })
    }
}

impl Comparison {
    fn scan(text: &str) -> Option<(Self, &str)> {
        let (operator, rest) =
            OPERATORS.iter().find_map(|&(sign, op)| Some((op, text.strip_prefix(sign)?)))?;
        let (spelling, rest) = scan_bound(rest.trim_start_matches(BLANKS))?;
        let (mut numbers, mut given) = ([0; 3], 0);
        for digits in spelling.core.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*"))
        {
            numbers[given] = digits.parse().ok()?;
            given += 1;
        }
        Some((Self { operator, bound: spelling.with_numbers(numbers, "")?, given }, rest))
    }

    fn holds(&self, version: &Version) -> bool {
        let Self { operator, bound, given } = self;
        let leading = |count: usize| version.numbers[..count].cmp(&bound.numbers[..count]);
        let within = |count: usize| version >= bound && leading(count).is_eq();
        match (operator, *given) {
            (Operator::Less, _) => version < bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Greater, 1 | 2) => leading(*given).is_gt(),
            (Operator::Greater, _) => version > bound,
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, 1) => leading(1).is_le(),
            (Operator::AtMost, _) => leading(2).is_le(),
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, 2) => leading(2).is_ne() || version.prerelease != bound.prerelease,
            (Operator::NotEqual, _) => version != bound,
            (Operator::Equal, 3) => version == bound,
            // Helm reads `~0.0.0` as `*`.
            (Operator::Tilde, 3) if bound.numbers == [0; 3] => within(0),
            (Operator::Equal | Operator::Tilde, _) => within(2.min(*given)),
            (Operator::Caret, _) => {
                let last = if *given == 0 { 3 } else { *given };
                within(
                    bound
                        .numbers
                        .iter()
                        .position(|&number| number > 0)
                        .map_or(last, |index| index + 1),
                )
            }
        }
    }
}

/// Helm counts `|` among a bound's digits, which decides how `1||2 - 3` is read.
fn scan_bound(text: &str) -> Option<(Spelling<'_>, &str)> {
    Spelling::scan(text, |byte| matches!(byte, b'0'..=b'9' | b'x' | b'X' | b'*' | b'|'))
}

/// Reads comparisons separated by blanks or a comma.
fn comparisons(text: &str) -> Option<Vec<Comparison>> {
    let mut all = Vec::new();
    let mut text = text.trim_matches(BLANKS);
    loop {
        let (comparison, rest) = Comparison::scan(text)?;
        all.push(comparison);
        if rest.is_empty() {
            return Some(all);
        }
        text = rest.trim_start_matches(BLANKS);
        text = text.strip_prefix(',').unwrap_or(text).trim_start_matches(BLANKS);
        if text.len() == rest.len() {
            return None;
        }
    }
}

/// Rewrites each `a - b` as two comparisons. As in Helm, the blanks before `a` go with it, so only
/// a comma can separate it from an earlier comparison.
fn expand_hyphens(text: &str) -> Cow<'_, str> {
    fn bound(text: &str) -> Option<(&str, &str)> {
        scan_bound(text).map(|(_, rest)| text.split_at(text.len() - rest.len()))
    }
    fn after_blanks(text: &str) -> Option<&str> {
        text.strip_prefix(BLANKS).map(|rest| rest.trim_start_matches(BLANKS))
    }
    fn span(text: &str) -> Option<(&str, &str, &str)> {
        let (low, rest) = bound(text.trim_start_matches(BLANKS))?;
        let (high, rest) = bound(after_blanks(after_blanks(rest)?.strip_prefix('-')?)?)?;
        Some((low, high, rest.trim_start_matches(BLANKS)))
    }

    if !text.split(BLANKS).any(|word| word == "-") {
        return Cow::Borrowed(text);
    }
    let mut expanded = String::new();
    let mut chars = text.chars();
    loop {
        if let Some((low, high, rest)) = span(chars.as_str()) {
            expanded.extend([">=", low, ",<=", high, " "]);
            chars = rest.chars();
        } else if let Some(other) = chars.next() {
            expanded.push(other);
        } else {
            return Cow::Owned(expanded);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_admit_what_helm_admits() {
        for (range, inside, outside) in [
            (">=1.25", "1.30.11+IKS", "v1.29.4-eks-036c24b"),
            (">=1.20-0 <1.40", "1.29.4-eks", "1.40.0"),
            ("^1.2", "1.9.0", "2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("^0", "0.9.0", "1.0.0"),
            ("~1", "1.9.0", "2.0.0"),
            ("~>1.2.3", "1.2.9", "1.3.0"),
            ("1.x", "1.5.0", "0.9.0"),
            ("*", "0.0.0", "1.0.0-a"),
            ("=1.2.3+a", "1.2.3+b", "1.2.4"),
            ("!=1.2", "1.3.0", "1.2.5"),
            (">1.2", "1.3.0", "1.2.5"),
            ("<=1.2", "1.2.5", "1.3.0"),
            ("1.2 - 1.4", "1.4.9", "1.5.0"),
            ("<1 || >= v2.1, <3", "2.1.0", "3.0.0"),
        ] {
            let admits =
                |version| Range::parse(range).unwrap().matches(&Version::parse(version).unwrap());
            assert_eq!((admits(inside), admits(outside)), (true, false), "{range}");
        }
    }

    #[test]
    fn malformed_ranges_are_refused() {
        for text in
            ["", "latest", ">=1<2", "1,", "1 ||", "==1", "1.2.3.4", "1x", ">0 1 - 2", "^1 - 2"]
        {
            assert_eq!(Range::parse(text).unwrap_err(), Error::Range(text.to_owned()));
        }
    }
}
