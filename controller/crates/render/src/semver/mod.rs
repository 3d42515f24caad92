//! Versions and version ranges as Helm reads them.
//!
//! Helm is more lenient than the SemVer specification: a version may start with `v`, leave out its
//! minor and patch numbers, and have leading zeros in them.

mod range;

use std::cmp::Ordering;
use std::fmt;

pub use range::Range;

const MAX_VERSION_BYTES: usize = 256;

/// Why a version or a range was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not a version.
    #[error("{0:?} is not a semantic version")]
    Version(String),
    /// The text is not a range.
    #[error("{0:?} is not a version range")]
    Range(String),
    /// The text is past one of Helm's size limits.
    #[error("a {what} may have at most {limit} {unit}")]
    TooLong {
        /// "version" or "version range".
        what: &'static str,
        /// The limit.
        limit: usize,
        /// What the limit counts.
        unit: &'static str,
    },
}

/// A version. Equality and order ignore build metadata and spelling.
#[derive(Debug, Clone)]
pub struct Version {
    numbers: [u64; 3],
    prerelease: String,
    metadata: String,
    original: String,
}

impl Version {
    /// Reads a version such as `1.2.3`, `v1.2` or `1.2.3-rc.1+build`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_VERSION_BYTES {
            return Err(Error::TooLong {
                what: "version",
                limit: MAX_VERSION_BYTES,
                unit: "bytes",
            });
        }
        let version = || {
            let (spelling, "") = Spelling::scan(text, |byte| byte.is_ascii_digit())? else {
                return None;
            };
            let mut numbers = [0; 3];
            for (number, digits) in numbers.iter_mut().zip(spelling.core.split('.')) {
                *number = digits.parse().ok()?;
            }
            spelling.with_numbers(numbers, text)
        };
        version().ok_or_else(|| Error::Version(text.to_owned()))
    }

    /// The first number.
    pub fn major(&self) -> u64 {
        self.numbers[0]
    }

    /// The second number, 0 if it was left out.
    pub fn minor(&self) -> u64 {
        self.numbers[1]
    }

    /// The third number, 0 if it was left out.
    pub fn patch(&self) -> u64 {
        self.numbers[2]
    }

    /// What follows `-`, or nothing.
    pub fn prerelease(&self) -> &str {
        &self.prerelease
    }

    /// What follows `+`, or nothing.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }

    /// The text that the version was read from.
    pub fn original(&self) -> &str {
        &self.original
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        for (mark, label) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !label.is_empty() {
                write!(f, "{mark}{label}")?;
            }
        }
        Ok(())
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        // `Ok` sorts before `Err`, as numeric identifiers sort before the others.
        fn identifiers(version: &Version) -> impl Iterator<Item = Result<u64, &str>> {
            version.prerelease.split('.').map(|word| word.parse().map_err(|_| word))
        }
        let rank = |version: &Self| (version.numbers, version.prerelease.is_empty());
        rank(self).cmp(&rank(other)).then_with(|| identifiers(self).cmp(identifiers(other)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

/// The three parts of `core-prerelease+metadata`, not yet interpreted.
struct Spelling<'a> {
    core: &'a str,
    prerelease: &'a str,
    metadata: &'a str,
}

impl<'a> Spelling<'a> {
    /// Takes the longest version from the start of `text`, and returns what follows it.
    fn scan(text: &'a str, in_number: fn(u8) -> bool) -> Option<(Self, &'a str)> {
        let label = |text: &'a str, mark: char| {
            let in_label = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
            text.strip_prefix(mark)
                .and_then(|rest| dotted(rest, usize::MAX, in_label))
                .unwrap_or(("", text))
        };
        let (core, rest) = dotted(text.strip_prefix('v').unwrap_or(text), 3, in_number)?;
        let (prerelease, rest) = label(rest, '-');
        let (metadata, rest) = label(rest, '+');
        Some((Self { core, prerelease, metadata }, rest))
    }

    fn with_numbers(&self, numbers: [u64; 3], original: &str) -> Option<Version> {
        let padded = |word: &str| {
            word.len() > 1 && word.starts_with('0') && word.bytes().all(|b| b.is_ascii_digit())
        };
        (!self.prerelease.split('.').any(padded)).then(|| Version {
            numbers,
            prerelease: self.prerelease.to_owned(),
            metadata: self.metadata.to_owned(),
            original: original.to_owned(),
        })
    }
}

/// Splits `text` after its first one to `most` dot-separated words.
fn dotted(text: &str, most: usize, in_word: fn(u8) -> bool) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let (mut start, mut end) = (0, 0);
    for _ in 0..most {
        let length = bytes[start..].iter().take_while(|&&byte| in_word(byte)).count();
        if length == 0 {
            break;
        }
        end = start + length;
        if bytes.get(end) != Some(&b'.') {
            break;
        }
        start = end + 1;
    }
    (end > 0).then(|| text.split_at(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_prefixed_versions_are_completed() {
        for (text, canonical) in
            [("v1", "1.0.0"), ("2024.01.05", "2024.1.5"), ("1.2-rc.1+b.07", "1.2.0-rc.1+b.07")]
        {
            let version = Version::parse(text).unwrap();
            assert_eq!((version.to_string().as_str(), version.original()), (canonical, text));
        }
    }

    #[test]
    fn malformed_versions_are_refused() {
        for text in [
            "",
            "V1",
            " 1",
            "1.",
            "1.2.3.4",
            "1.29+",
            "1-",
            "1-01",
            "1-a..b",
            "1.x",
            "18446744073709551616",
        ] {
            assert_eq!(Version::parse(text), Err(Error::Version(text.to_owned())));
        }
    }

    #[test]
    fn versions_sort_by_precedence() {
        let sorted = ["0.9", "1-2", "1-10", "1-a", "1-a.1", "1-a.b", "1-b", "1", "1.0.1", "1.10"];
        assert!(sorted.map(|text| Version::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(Version::parse("1+a"), Version::parse("v1.0.0+b"));
    }
}
