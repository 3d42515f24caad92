//! Picks from a list of versions the one that Helm would.

use std::collections::HashMap;
use std::sync::Arc;

use hrr_render::semver::{Range, Version};
use parking_lot::Mutex;

use crate::context::Context;
use crate::error::{NAMED, excerpt, some_of};
use crate::{Error, ErrorKind};

/// The most answers that one list remembers.
const REMEMBERED: usize = 256;
/// A list of up to this many bytes is searched in place, which is faster than starting a thread.
const SHORT: usize = 2048;

/// The versions in a listing, in the source's order.
pub(crate) struct Versions {
    /// All the versions in one string. Each is followed by a space, which no version can contain.
    list: Arc<str>,
    /// The version that was picked for each range. Every reconcile asks again, and picking means parsing every version.
    picked: Mutex<HashMap<Box<str>, Result<Pick, Error>>>,
}

#[derive(Clone)]
pub(crate) struct Pick {
    pub position: usize,
    pub version: Arc<str>,
}

impl Versions {
    /// `list` holds valid versions, each followed by a space.
    pub fn new(list: &str) -> Versions {
        Versions { list: list.into(), picked: Mutex::default() }
    }

    pub fn bytes(&self) -> usize {
        self.list.len()
    }

    /// The version spelled exactly as `wanted`, or else the newest in that range. Among equals, the
    /// first.
    pub async fn pick(&self, cx: &Context, wanted: Option<&str>) -> Result<Pick, Error> {
        let wanted = wanted.unwrap_or("*");
        if let Some(known) = self.picked.lock().get(wanted) {
            return known.clone();
        }
        let range = parse_range(wanted)?;
        let pick = if self.list.len() <= SHORT {
            search(&self.list, wanted, &range)
        } else {
            let (list, wanted) = (self.list.clone(), wanted.to_owned());
            cx.compute(move |_| Ok(search(&list, &wanted, &range))).await?
        };
        let mut picked = self.picked.lock();
        if picked.len() >= REMEMBERED {
            picked.clear();
        }
        picked.insert(wanted.into(), pick.clone());
        pick
    }
}

fn search(list: &str, wanted: &str, range: &Range) -> Result<Pick, Error> {
    if let Some(position) = list.split_terminator(' ').position(|version| version == wanted) {
        return Ok(Pick { position, version: wanted.into() });
    }
    let matching = parsed(list).filter(|(_, version)| range.matches(version));
    let newest = matching.reduce(|best, next| if next.1 > best.1 { next } else { best });
    let (position, version) = newest.ok_or_else(|| {
        let (wanted, available) = (excerpt(wanted), newest_of(list));
        ErrorKind::NotFound
            .because(format!("no version matches {wanted:?}; available: {available}"))
    })?;
    Ok(Pick { position, version: version.original().into() })
}

/// The newest few of a list, for a message.
pub(crate) fn newest_of(list: &str) -> String {
    let (mut newest, mut older) = (Vec::<Version>::new(), 0);
    for (_, version) in parsed(list) {
        newest.insert(newest.partition_point(|known| *known >= version), version);
        if newest.len() > NAMED {
            newest.pop();
            older += 1;
        }
    }
    some_of(newest.iter().map(Version::original).chain(std::iter::repeat_n("", older)))
}

fn parsed(list: &str) -> impl Iterator<Item = (usize, Version)> {
    let versions = list.split_terminator(' ').enumerate();
    versions.filter_map(|(position, version)| Some((position, Version::parse(version).ok()?)))
}

fn parse_range(text: &str) -> Result<Range, Error> {
    let invalid = || format!("{:?} is neither a version nor a range", excerpt(text));
    Range::parse(text).map_err(|_| ErrorKind::Invalid.because(invalid()))
}

/// Whether `version` is a valid version that lies in `range`.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_version_lists_the_newest_available() {
        let list = (1..=10).map(|minor| format!("1.{minor}.0 ")).collect::<String>();
        assert_eq!(
            search(&list, "2.x", &parse_range("2.x").unwrap()).err().unwrap().to_string(),
            "no version matches \"2.x\"; \
             available: 1.10.0, 1.9.0, 1.8.0, 1.7.0, 1.6.0, 1.5.0, 1.4.0, 1.3.0 and 2 more"
        );
    }
}
