//! `.helmignore`, and the shell patterns of Go's `filepath.Match` that it is written in.

use std::ops::RangeInclusive;

use crate::Error;

/// Hidden files directly in `templates/` are always left out.
const BUILT_IN: &str = "templates/.?*";
/// Every rule is tried on every file, so their total length is bounded.
const MAX_RULE_BYTES: usize = 16 << 10;
/// For all of a chart's paths, in characters and ranges compared. A rule can cost its length times the path's.
const MAX_STEPS: usize = 100_000_000;

/// The rules of a `.helmignore`, for one reading of one chart. The default is that of a chart without one.
#[derive(Clone, Debug)]
pub struct Ignore {
    rules: Vec<Rule>,
    steps_left: usize,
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
    /// Fails once the paths so far have taken too long to match.
    pub fn ignores(&mut self, path: &str, is_dir: bool) -> Result<bool, Error> {
        if matches!(path, "" | "." | "./") {
            return Ok(false);
        }
        let base = path.rsplit('/').next().unwrap_or(path);
        let too_slow = || {
            Error::Chart(format!(
                ".helmignore: matching its rules against the chart's files takes over {MAX_STEPS} steps; \
                 use fewer or shorter rules"
            ))
        };
        for rule in &self.rules {
            let subject = if rule.anchored { path } else { base };
            let matches =
                rule.pattern.matches(subject, &mut self.steps_left).ok_or_else(too_slow)?;
            if (matches && (is_dir || !rule.only_folders)) != rule.negated {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Default for Ignore {
    fn default() -> Self {
        Ignore { rules: Rule::parse(BUILT_IN).into_iter().collect(), steps_left: MAX_STEPS }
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
    let mut unlimited = usize::MAX;
    Pattern::parse(pattern).and_then(|pattern| pattern.matches(path, &mut unlimited)) == Some(true)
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

    /// `None` if the steps run out.
    fn matches(&self, path: &str, steps_left: &mut usize) -> Option<bool> {
        let (mut parts, mut rest) = (self.0.as_slice(), path.chars());
        // On a mismatch, only the most recent `*` has to be tried again with one more character.
        let mut retry = None;
        loop {
            let cost = match parts.first() {
                Some(Part::Class { ranges, .. }) => ranges.len(),
                _ => 1,
            };
            *steps_left = steps_left.checked_sub(cost)?;
            let mut after = rest.clone();
            let fits = match (parts.first(), after.next()) {
                (None, None) => return Some(true),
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
            let Some((after_star, from)) = &mut retry else { return Some(false) };
            if from.next().is_none_or(|taken| taken == '/') {
                return Some(false);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_paths_share_one_allowance() {
        let paths_matched = |rules: &str| {
            let mut ignore =
                Ignore { steps_left: 1_000_000, ..Ignore::parse(rules.as_bytes()).unwrap() };
            (0..1000).try_for_each(|_| ignore.ignores(&"a".repeat(250), false).map(drop))
        };
        assert!(paths_matched("*.bak\n.git/").is_ok());
        for costly in [format!("*{}b", "a".repeat(126)), format!("*[{}]", "b".repeat(126))] {
            assert!(paths_matched(&costly).unwrap_err().to_string().contains("shorter rules"));
        }
    }
}
