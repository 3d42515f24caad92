//! A repository's index, reduced to what finding a chart needs.
//!
//! The file is read as a stream, one entry at a time. Of each entry only the version, link and digest are kept.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use hrr_render::semver::Version;

use crate::charts::Digest;
use crate::context::Overdue;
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
    charts: BTreeMap<Box<str>, Versions<Entry>>,
    pub bytes: usize,
}

struct Entry {
    /// The link with its version cut out, which lets a chart's entries share one allocation.
    pattern: Option<Arc<str>>,
    digest: Option<Digest>,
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
        let mut entries = Vec::new();
        let mut last_pattern: Option<Arc<str>> = None;
        self.charge(name.len() + 2 * size_of::<(Box<str>, Versions<Entry>)>())?;
        reader.items(value, |node| {
            overdue.check()?;
            let version = node.field("version").text();
            if !is_valid(node, version) {
                return Ok(());
            }
            let link = node
                .field("urls")
                .items()
                .next()
                .map(Node::text)
                .filter(|link| !link.contains(VERSION_MARK));
            let pattern = link.map(|link| link.replace(version, VERSION_MARK));
            if pattern.as_deref() != last_pattern.as_deref() {
                self.charge(pattern.as_ref().map_or(0, String::len) + 2 * OVERHEAD)?;
                last_pattern = pattern.map(Arc::from);
            }
            self.charge(version.len() + OVERHEAD + size_of::<(Box<str>, Entry)>())?;
            let digest = Digest::parse(node.field("digest").text());
            entries.push((version.into(), Entry { pattern: last_pattern.clone(), digest }));
            Ok(())
        })?;
        self.charts.insert(name.into(), Versions::new(entries));
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        INDEX_KEPT.check(self.bytes as u64)
    }

    /// The link and digest of the version that `helm pull` would take.
    pub fn find(
        &self,
        chart: &str,
        wanted: Option<&str>,
    ) -> Result<(String, Option<Digest>), Error> {
        let name = || format!("chart {:?}", excerpt(chart));
        let versions = self.charts.get(chart).ok_or_else(|| {
            let available = some_of(self.charts.keys().map(Box::as_ref));
            ErrorKind::NotFound
                .because(format!("{} is not in the index; available: {available}", name()))
        })?;
        let (version, entry) = versions.pick(wanted).map_err(|error| error.within(name()))?;
        let unlinked = || {
            ErrorKind::NotFound.because(format!("{} {version} has no link in the index", name()))
        };
        Ok((
            entry.pattern.as_ref().ok_or_else(unlinked)?.replace(VERSION_MARK, version),
            entry.digest,
        ))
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
    fn a_missing_version_lists_the_newest_available() {
        let entries =
            (1..=10).map(|minor| format!("{{name: a, version: 1.{minor}.0}},")).collect::<String>();
        let index = read(&format!("apiVersion: v1\nentries: {{a: [{entries}]}}")).unwrap();
        assert_eq!(
            index.find("a", Some("2.x")).unwrap_err().to_string(),
            "chart \"a\": no version matches \"2.x\"; \
             available: 1.10.0, 1.9.0, 1.8.0, 1.7.0, 1.6.0, 1.5.0, 1.4.0, 1.3.0 and 2 more"
        );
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
        assert_eq!(read(&text).unwrap().find("a", None).unwrap().0, name);
    }
}
