//! Picks from a list of versions the one that Helm would.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use hrr_render::semver::{Range, Version};

use crate::error::{excerpt, some_of};
use crate::gate::lock;
use crate::{Error, ErrorKind};

/// The most answers that one listing remembers.
const REMEMBERED: usize = 64;

/// The versions in a listing, in the source's order, each with what it leads to.
pub(crate) struct Versions<T> {
    items: Box<[(Box<str>, T)]>,
    /// Every reconcile asks again, and answering means parsing every version.
    picked: Mutex<HashMap<Box<str>, Result<usize, Error>>>,
    available: OnceLock<Box<str>>,
}

impl<T> Versions<T> {
    pub fn new(items: Vec<(Box<str>, T)>) -> Versions<T> {
        Versions { items: items.into(), picked: Mutex::default(), available: OnceLock::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.items.iter().map(|(version, item)| (&**version, item))
    }

    /// The version spelled exactly as `wanted`, or else the newest in that range. Among equals, the first.
    pub fn pick(&self, wanted: Option<&str>) -> Result<(&str, &T), Error> {
        let wanted = wanted.unwrap_or("*");
        let known = lock(&self.picked).get(wanted).cloned();
        let position = known.unwrap_or_else(|| {
            let position = self.search(wanted);
            let mut picked = lock(&self.picked);
            if picked.len() >= REMEMBERED {
                picked.clear();
            }
            picked.insert(wanted.into(), position.clone());
            position
        })?;
        let (version, item) = &self.items[position];
        Ok((version, item))
    }

    fn search(&self, wanted: &str) -> Result<usize, Error> {
        let range = parse_range(wanted)?;
        if let Some(exact) = self.iter().position(|(version, _)| version == wanted) {
            return Ok(exact);
        }
        let matching = self.parsed().filter(|(_, version)| range.matches(version));
        let newest = matching.reduce(|best, next| if next.1 > best.1 { next } else { best });
        newest.map(|(position, _)| position).ok_or_else(|| {
            let available = self.available();
            ErrorKind::NotFound.because(format!(
                "no version matches {:?}; available: {available}",
                excerpt(wanted)
            ))
        })
    }

    /// The newest few, for a message.
    pub fn available(&self) -> &str {
        self.available.get_or_init(|| {
            let mut versions: Vec<_> = self.parsed().map(|(_, version)| version).collect();
            versions.sort_by(|a, b| b.cmp(a));
            some_of(versions.iter().map(Version::original)).into()
        })
    }

    fn parsed(&self) -> impl Iterator<Item = (usize, Version)> {
        self.iter()
            .enumerate()
            .filter_map(|(position, (version, _))| Some((position, Version::parse(version).ok()?)))
    }
}

pub(crate) fn parse_range(text: &str) -> Result<Range, Error> {
    let invalid = |_| {
        ErrorKind::Invalid.because(format!("{:?} is neither a version nor a range", excerpt(text)))
    };
    Range::parse(text).map_err(invalid)
}

/// Whether `version` is one, and in `range`.
pub(crate) fn satisfies(version: &str, range: &str) -> Result<bool, Error> {
    let range = parse_range(range)?;
    Ok(Version::parse(version).is_ok_and(|version| range.matches(&version)))
}

/// Whether `text` is a version with all three numbers and no leading `v`.
pub(crate) fn is_strict(text: &str) -> bool {
    Version::parse(text).is_ok_and(|version| {
        let numbers = format!("{}.{}.{}", version.major(), version.minor(), version.patch());
        text.split(['-', '+']).next() == Some(&numbers)
    })
}
