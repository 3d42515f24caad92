//! `.helmignore`, and the shell patterns of Go's `filepath.Match` that it is written in.

use std::ops::RangeInclusive;

use crate::Error;

/// Hidden files directly in `templates/` are always left out.
const BUILT_IN: &str = "templates/.?*";
/// Every rule is tried on every file, so their total length is bounded.
const MAX_RULE_BYTES: usize = 16 << 10;

/// The rules of a `.helmignore`. The default is that of a chart without one.
#[derive(Clone, Debug)]
pub struct Ignore {
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    pattern: Pattern,
    negated: bool,
    only_folders: bool,
    /// Whether it is matched against the whole path, or only its last part.
    anchored: bool,
}

impl Ignore {
    /// Reads the file.
    pub fn parse(text: &[u8]) -> Result<Ignore, Error> {
        let text = String::from_utf8_lossy(text);
        let mut ignore = Ignore::default();
        let mut bytes = 0;
        for (index, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate()
        {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let fail =
                |problem: &str| Error::Chart(format!(".helmignore: line {}: {problem}", index + 1));
            bytes += line.len();
            if bytes > MAX_RULE_BYTES {
                return Err(fail(&format!("the rules exceed {} KiB", MAX_RULE_BYTES >> 10)));
            }
            if line.contains("**") {
                return Err(fail("** is not supported"));
            }
            ignore.rules.push(Rule::parse(line).ok_or_else(|| fail("the pattern is malformed"))?);
        }
        Ok(ignore)
    }

    /// Whether to leave out the file or whole folder at this path from the chart's folder.
    ///
    /// As in Helm, `!x` does not bring `x` back: it leaves out everything else.
    pub fn ignores(&self, path: &str, is_dir: bool) -> bool {
        let base = path.rsplit('/').next().unwrap_or(path);
        let applies = |rule: &Rule| {
            (is_dir || !rule.only_folders)
                && rule.pattern.matches(if rule.anchored { path } else { base })
        };
        !matches!(path, "" | "." | "./")
            && self.rules.iter().any(|rule| applies(rule) != rule.negated)
    }
}

impl Default for Ignore {
    fn default() -> Self {
        Ignore { rules: Rule::parse(BUILT_IN).into_iter().collect() }
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Rule> {
        let rule = line.strip_prefix('!').unwrap_or(line);
        let rule = rule.strip_suffix('/').unwrap_or(rule);
        Some(Rule {
            pattern: Pattern::parse(rule.strip_prefix('/').unwrap_or(rule))?,
            negated: line.starts_with('!'),
            only_folders: line.ends_with('/'),
            anchored: rule.contains('/'),
        })
    }
}

/// Whether a path matches a shell pattern in which `*` and `?` stop at `/`. A malformed pattern matches nothing.
pub fn path_matches(pattern: &str, path: &str) -> bool {
    Pattern::parse(pattern).is_some_and(|pattern| pattern.matches(path))
}

#[derive(Clone, Debug)]
struct Pattern(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Star,
    Char(char),
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Pattern {
    fn parse(text: &str) -> Option<Pattern> {
        let mut chars = text.chars().peekable();
        let mut parts = Vec::new();
        while let Some(c) = chars.next() {
            parts.push(match c {
                '*' => Part::Star,
                '?' => Part::Class { negated: true, ranges: vec!['/'..='/'] },
                '\\' => Part::Char(chars.next()?),
                '[' => {
                    let negated = chars.next_if_eq(&'^').is_some();
                    let mut ranges = Vec::new();
                    while ranges.is_empty() || chars.next_if_eq(&']').is_none() {
                        let low = class_member(&mut chars)?;
                        ranges.push(
                            low..=chars
                                .next_if_eq(&'-')
                                .map_or(Some(low), |_| class_member(&mut chars))?,
                        );
                    }
                    Part::Class { negated, ranges }
                }
                _ => Part::Char(c),
            });
        }
        Some(Pattern(parts))
    }

    fn matches(&self, path: &str) -> bool {
        let (mut parts, mut rest) = (self.0.as_slice(), path.chars());
        // Only the latest star ever needs to take more.
        let mut retry = None;
        loop {
            let mut after = rest.clone();
            let fits = match (parts.first(), after.next()) {
                (None, None) => return true,
                (Some(Part::Star), _) => {
                    parts = &parts[1..];
                    retry = Some((parts, rest.clone()));
                    continue;
                }
                (Some(Part::Char(wanted)), Some(c)) => *wanted == c,
                (Some(Part::Class { negated, ranges }), Some(c)) => {
                    ranges.iter().any(|r| r.contains(&c)) != *negated
                }
                _ => false,
            };
            if fits {
                (parts, rest) = (&parts[1..], after);
                continue;
            }
            let Some((after_star, from)) = &mut retry else { return false };
            if from.next().is_none_or(|taken| taken == '/') {
                return false;
            }
            (parts, rest) = (after_star, from.clone());
        }
    }
}

fn class_member(chars: &mut impl Iterator<Item = char>) -> Option<char> {
    match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        c => Some(c),
    }
}
