//! A repository's index, reduced to what finding a chart needs.
//!
//! The file is read as a stream, one entry at a time. Of each entry only the version, link and digest are kept.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use hrr_render::semver::Version;

use crate::charts::Digest;
use crate::context::{Context, Overdue};
use crate::error::{excerpt, some_of};
use crate::limits::INDEX_KEPT;
use crate::versions::Versions;
use crate::yaml::{Node, Reader, Value};
use crate::{Error, ErrorKind};

/// Stands for the version in a link. No valid link holds it.
const VERSION_MARK: &str = "\0";
/// What the allocator adds to a small allocation, roughly.
const OVERHEAD: usize = 16;

pub(super) struct Index {
    charts: BTreeMap<Box<str>, Entries>,
    pub bytes: usize,
}

/// One chart's entries, a column for each field, so that an entry needs no allocation of its own.
struct Entries {
    versions: Versions,
    digests: Box<[Option<Digest>]>,
    /// Links with the version cut out, which makes most of them alike. Each is stored with the first
    /// position that it holds for, and holds until the next. It is empty if there is no link.
    links: Box<[(usize, Box<str>)]>,
}

impl Index {
    pub fn read(input: impl Read, overdue: &Overdue) -> Result<Index, Error> {
        let mut index = Index { charts: BTreeMap::new(), bytes: 0 };
        let mut has_api_version = false;
        let mut reader = Reader::new(input);
        let root = reader.root()?;
        reader.fields(root, &mut |reader, key, value| {
            if key.eq_ignore_ascii_case("entries") {
                return reader.fields(value, &mut |reader, name, value| {
                    index.read_chart(reader, name, value, overdue)
                });
            }
            let value = reader.node(value)?;
            has_api_version |= key.eq_ignore_ascii_case("apiVersion") && !value.text().is_empty();
            overdue.check()
        })?;
        if !has_api_version {
            return Err(ErrorKind::Malformed.because("it has no apiVersion"));
        }
        Ok(index)
    }

    fn read_chart(
        &mut self,
        reader: &mut Reader,
        name: &str,
        value: Value,
        overdue: &Overdue,
    ) -> Result<(), Error> {
        let (mut versions, mut digests) = (String::new(), Vec::new());
        let mut links: Vec<(usize, Box<str>)> = Vec::new();
        self.charge(name.len() + 2 * size_of::<(Box<str>, Entries)>() + 4 * OVERHEAD)?;
        reader.items(value, |node| {
            overdue.check()?;
            let version = node.field("version").text();
            if !is_valid(node, version) {
                return Ok(());
            }
            let link = node.field("urls").items().next().map(Node::text);
            let link = link.filter(|link| !link.contains(VERSION_MARK)).unwrap_or_default();
            let pattern = link.replace(version, VERSION_MARK);
            if links.last().is_none_or(|(_, last)| **last != pattern) {
                self.charge(pattern.len() + size_of::<(usize, Box<str>)>() + OVERHEAD)?;
                links.push((digests.len(), pattern.into()));
            }
            versions.extend([version, " "]);
            digests.push(Digest::parse(node.field("digest").text()));
            self.charge(version.len() + 1 + size_of::<Option<Digest>>())
        })?;
        let (versions, digests, links) = (Versions::new(&versions), digests.into(), links.into());
        self.charts.insert(name.into(), Entries { versions, digests, links });
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        INDEX_KEPT.check(self.bytes as u64)
    }

    /// The link and digest of the version that `helm pull` would take.
    pub async fn find(
        &self,
        cx: &Context,
        chart: &str,
        wanted: Option<&str>,
    ) -> Result<(String, Option<Digest>), Error> {
        let name = || format!("chart {:?}", excerpt(chart));
        let entries = self.charts.get(chart).ok_or_else(|| {
            let available = some_of(self.charts.keys().map(Box::as_ref));
            ErrorKind::NotFound
                .because(format!("{} is not in the index; available: {available}", name()))
        })?;
        let pick = entries.versions.pick(cx, wanted).await.map_err(|error| error.within(name()))?;
        let run = entries.links.partition_point(|(first, _)| *first <= pick.position);
        let pattern = entries.links[..run].last().map_or("", |(_, pattern)| pattern);
        if pattern.is_empty() {
            let message = format!("{} {} has no link in the index", name(), pick.version);
            return Err(ErrorKind::NotFound.because(message));
        }
        let digest = entries.digests.get(pick.position).copied().flatten();
        Ok((pattern.replace(VERSION_MARK, &pick.version), digest))
    }
}

/// Helm passes over an entry whose metadata it would refuse, so a range must never pick one.
fn is_valid(entry: &Node, version: &str) -> bool {
    let name = entry.field("name").text();
    !matches!(name, "" | "." | "..")
        && !name.contains('/')
        && Version::parse(version).is_ok()
        && matches!(entry.field("type").text(), "" | "application" | "library")
        && !entry.field("maintainers").items().any(Node::is_null)
        && has_valid_dependencies(entry)
}

fn has_valid_dependencies(entry: &Node) -> bool {
    let mut seen = HashSet::new();
    for dependency in entry.field("dependencies").items() {
        let alias = dependency.field("alias").text();
        if dependency.is_null()
            || !alias.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        {
            return false;
        }
        // Helm forgives a repeated name here, since some servers drop aliases, and checks no further.
        if !seen.insert(if alias.is_empty() { dependency.field("name").text() } else { alias }) {
            break;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Index, Error> {
        Index::read(text.as_bytes(), &Overdue::default())
    }

    #[test]
    fn what_is_not_an_index_is_refused() {
        for text in [
            "",
            "<html><body>Sign in</body></html>",
            "entries: {}",
            "[1]",
            "{\"apiVersion\": ",
            "a: &a [*a]",
        ] {
            assert_eq!(
                read(text).err().map(|error| error.kind()),
                Some(ErrorKind::Malformed),
                "{text}"
            );
        }
    }

    #[test]
    fn merge_keys_that_multiply_are_refused() {
        let levels = (1..40)
            .map(|n| format!("m{n}: &m{n} {{<<: [*m{0}, *m{0}]}}\n", n - 1))
            .collect::<String>();
        let error = read(&format!("apiVersion: v1\nm0: &m0 {{a: b}}\n{levels}")).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
    }

    #[test]
    fn an_endless_scalar_is_cut_off() {
        let endless = b"apiVersion: v1\nnote: ".chain(std::io::repeat(b'x'));
        assert_eq!(
            Index::read(endless, &Overdue::default()).err().unwrap().kind(),
            ErrorKind::TooLarge
        );
    }

    #[test]
    fn a_character_across_two_reads_is_kept() {
        let name = "é€".repeat(30_000);
        let text = format!(
            "apiVersion: v1\nentries: {{a: [{{name: a, version: 1.0.0, urls: [{name}]}}]}}"
        );
        assert_eq!(*read(&text).unwrap().charts["a"].links[0].1, *name);
    }
}
