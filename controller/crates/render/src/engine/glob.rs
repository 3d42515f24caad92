//! The patterns of `.Files.Glob`: `*` and `?` within a path segment, `**` across them, `[a-c]`, `[!abc]`, `{a,b}`.
//!
//! Matching carries the set of positions that the pattern so far can reach, so it never backtracks.

use std::iter::Peekable;
use std::str::Chars;

use gotemplate::{Meter, Result};

/// How deep braces may nest.
const MAX_NESTING: usize = 64;

pub(super) struct Glob(Vec<Part>);

enum Part {
    Text(String),
    /// `?`.
    One,
    /// `*`.
    Segment,
    /// `**`.
    Anything,
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    Choice(Vec<Vec<Part>>),
}

type Input<'a> = Peekable<Chars<'a>>;

impl Glob {
    pub fn parse(pattern: &str) -> Option<Self> {
        sequence(&mut pattern.chars().peekable(), 0).map(Self)
    }

    pub fn matches(&self, path: &str, meter: &Meter) -> Result<bool> {
        meter.work(1 + path.len() / 64)?;
        match self.0.as_slice() {
            // Helm lets the two ends overlap in this one form, so `a/**/b` matches `a/b`.
            [Part::Text(head), Part::Anything, Part::Text(tail)] => {
                Ok(path.starts_with(head) && path.ends_with(tail))
            }
            [Part::Text(head), ..] if !path.starts_with(head) => Ok(false),
            parts => Ok(advance(parts, path, vec![0], meter)?.last() == Some(&path.len())),
        }
    }
}

/// Parses up to the end of the pattern or, inside braces, up to a `,` or `}`.
fn sequence(input: &mut Input<'_>, depth: usize) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some(next) = input.next_if(|next| depth == 0 || !matches!(next, ',' | '}')) {
        let part = match next {
            '?' => Part::One,
            '*' if input.next_if_eq(&'*').is_some() => Part::Anything,
            '*' => Part::Segment,
            '[' => class(input)?,
            '{' if depth == MAX_NESTING => return None,
            '{' => {
                let mut choices = vec![sequence(input, depth + 1)?];
                while input.next() == Some(',') {
                    choices.push(sequence(input, depth + 1)?);
                }
                Part::Choice(choices)
            }
            _ => {
                let Some(literal) = (if next == '\\' { input.next() } else { Some(next) }) else {
                    break;
                };
                if let Some(Part::Text(text)) = parts.last_mut() {
                    text.push(literal);
                    continue;
                }
                Part::Text(literal.into())
            }
        };
        parts.push(part);
    }
    Some(parts)
}

/// A class is one range or a list of characters, never both: in `[ab-d]` the hyphen is a member.
fn class(input: &mut Input<'_>) -> Option<Part> {
    let negated = input.next_if_eq(&'!').is_some();
    let mut ranges = Vec::new();
    if input.clone().nth(1) == Some('-') {
        let (low, high) = (input.next()?, input.nth(1)?);
        ranges.extend((low <= high).then_some((low, high)));
    } else {
        while let Some(next) = input.next_if(|next| *next != ']') {
            let member = if next == '\\' { input.next()? } else { next };
            ranges.push((member, member));
        }
    }
    (input.next() == Some(']') && !ranges.is_empty()).then_some(Part::Class { negated, ranges })
}

/// The positions in `path` that `parts` can lead to from any of `reached`. Both are ascending.
fn advance(
    parts: &[Part],
    path: &str,
    mut reached: Vec<usize>,
    meter: &Meter,
) -> Result<Vec<usize>> {
    for part in parts {
        let Some(&first) = reached.first() else { break };
        meter.work(1 + path.len() / 8)?;
        let step = |accepts: &dyn Fn(char) -> bool| -> Vec<usize> {
            let next = |at: &usize| {
                path[*at..].chars().next().filter(|c| accepts(*c)).map(|c| at + c.len_utf8())
            };
            reached.iter().filter_map(next).collect()
        };
        reached = match part {
            Part::Text(text) => {
                meter.work(reached.len() * text.len().min(path.len()) / 64)?;
                reached
                    .iter()
                    .filter(|at| path[**at..].starts_with(text))
                    .map(|at| at + text.len())
                    .collect()
            }
            Part::One => step(&|next| next != '/'),
            Part::Class { negated, ranges } => {
                meter.work(reached.len() * ranges.len() / 16)?;
                step(&|next| {
                    ranges.iter().any(|(low, high)| (*low..=*high).contains(&next)) != *negated
                })
            }
            Part::Anything | Part::Segment => {
                let (mut starts, mut open) = (reached.iter().peekable(), false);
                let is_reached = |at: &usize| {
                    let past_slash = matches!(part, Part::Segment) && path[..*at].ends_with('/');
                    open = starts.next_if_eq(&at).is_some() || (open && !past_slash);
                    open
                };
                (first..=path.len())
                    .filter(|at| path.is_char_boundary(*at))
                    .filter(is_reached)
                    .collect()
            }
            Part::Choice(choices) => {
                let mut all = Vec::new();
                for choice in choices {
                    meter.work(1 + (all.len() + reached.len()) / 4)?;
                    all.extend(advance(choice, path, reached.clone(), meter)?);
                    all.sort();
                    all.dedup();
                }
                all
            }
        };
    }
    Ok(reached)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, path: &str) -> bool {
        Glob::parse(pattern).unwrap().matches(path, &Meter::default()).unwrap()
    }

    #[test]
    fn patterns_match_as_in_helm() {
        for (pattern, yes, no) in [
            ("files/*", "files/a.txt", "files/x/a.txt"),
            ("files/**.txt", "files/x/a.txt", "other/a.txt"),
            ("files/**/*.txt", "files/x/y/a.txt", "files/a.txt"),
            ("files/**/a.txt", "files/a.txt", "files/b.txt"),
            ("?.{ini,j{s,so}n}", "é.json", "a.yaml"),
            ("[!a-c]*", "d", "b"),
            ("[ab-d]", "-", "c"),
            (r"\*", "*", "a"),
        ] {
            assert!(matches(pattern, yes), "{pattern} {yes}");
            assert!(!matches(pattern, no), "{pattern} {no}");
        }
    }

    #[test]
    fn faulty_classes_and_deep_braces_are_refused() {
        for pattern in ["[", "[]", "[c-a]", "[a-cx]", &"{".repeat(100_000)] {
            assert!(Glob::parse(pattern).is_none());
        }
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        assert!(!matches(&format!("{}b", "*a".repeat(100)), &"a".repeat(200)));
    }
}
