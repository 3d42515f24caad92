//! The files of one commit, read straight from its pack.
//!
//! Nothing is checked out, so no path or symbolic link can lead anywhere but to another object of the commit.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use gix_hash::ObjectId;
use gix_object::tree::EntryMode;
use gix_object::{Data, Kind};
use hrr_render::{File, Ignore};

use super::pack::{Pack, damaged};
use crate::context::Overdue;
use crate::error::excerpt;
use crate::{Error, ErrorKind, limits};

#[derive(Clone, Copy)]
struct Entry {
    mode: EntryMode,
    id: ObjectId,
}

type Listing = Rc<BTreeMap<String, Entry>>;

/// The folders from the root down to the current one. They are kept so that `..` in a link can be followed.
type Trail = Vec<ObjectId>;

enum Found {
    Folder(Trail),
    File(ObjectId),
}

/// Reads one commit. All that one `Tree` reads counts against the limits of one chart.
pub(super) struct Tree<'a> {
    pack: &'a Pack,
    overdue: &'a Overdue,
    root: ObjectId,
    listings: HashMap<ObjectId, Listing>,
    buffer: Vec<u8>,
    inflate: gix_zlib::Inflate,
    bytes: u64,
    entries: usize,
}

impl<'a> Tree<'a> {
    pub fn open(pack: &'a Pack, commit: ObjectId, overdue: &'a Overdue) -> Result<Tree<'a>, Error> {
        let (listings, buffer, inflate) = Default::default();
        let mut tree =
            Tree { pack, overdue, root: commit, listings, buffer, inflate, bytes: 0, entries: 0 };
        let object = tree.object(commit, Kind::Commit)?.try_into_commit_iter();
        tree.root =
            object.ok_or_else(|| not_a(commit, Kind::Commit))?.tree_id().map_err(damaged)?;
        Ok(tree)
    }

    /// The file at `path` from the root.
    pub fn file(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        match self.find(vec![self.root], path).map_err(|error| error.within(excerpt(path)))? {
            Some(Found::File(id)) => self.blob(id, path),
            _ => Err(ErrorKind::NotFound.because(format!("there is no file {:?}", excerpt(path)))),
        }
    }

    /// The files of the chart in `folder`, in the order and with the omissions of Helm's own loader.
    pub fn chart(&mut self, folder: &str) -> Result<Vec<File>, Error> {
        let missing =
            |what| ErrorKind::NotFound.because(format!("there is no {what} {:?}", excerpt(folder)));
        let found =
            self.find(vec![self.root], folder).map_err(|error| error.within(excerpt(folder)))?;
        let Some(Found::Folder(trail)) = found else { return Err(missing("folder")) };
        if self.find(trail.clone(), "Chart.yaml")?.is_none() {
            return Err(missing("Chart.yaml in the folder"));
        }
        let rules = match self.find(trail.clone(), ".helmignore")? {
            Some(Found::File(id)) => self.blob(id, ".helmignore")?,
            _ => Vec::new(),
        };
        let mut ignore = Ignore::parse(&rules).map_err(Error::chart)?;
        let mut files = Vec::new();
        self.walk(&trail, "", &mut ignore, &mut files)?;
        Ok(files)
    }

    fn walk(
        &mut self,
        trail: &Trail,
        prefix: &str,
        ignore: &mut Ignore,
        files: &mut Vec<File>,
    ) -> Result<(), Error> {
        if prefix.matches('/').count() > limits::TREE_DEPTH {
            let message = format!(
                "folders or links nest more than {} deep at {}",
                limits::TREE_DEPTH,
                excerpt(prefix)
            );
            return Err(ErrorKind::TooLarge.because(message));
        }
        for (step, entry) in self.listing(trail)?.iter() {
            let name = format!("{prefix}{step}");
            self.charge(name.len())?;
            // A plain clone leaves a submodule empty.
            if entry.mode.is_commit() {
                continue;
            }
            let found = self.find(trail.clone(), step);
            let is_folder = matches!(found, Ok(Some(Found::Folder(_))));
            if ignore.ignores(&name, is_folder).map_err(Error::chart)? {
                continue;
            }
            match found {
                Ok(Some(Found::Folder(inner))) => {
                    self.walk(&inner, &format!("{name}/"), ignore, files)?
                }
                Ok(Some(Found::File(id))) => files.push(File { data: self.blob(id, &name)?, name }),
                Ok(None) => {
                    return Err(ErrorKind::Malformed
                        .because(format!("{} is a broken link", excerpt(&name))));
                }
                Err(error) => return Err(error.within(excerpt(&name))),
            }
        }
        Ok(())
    }

    /// Follows `path` from the end of `trail` as a file system would.
    fn find(&mut self, mut trail: Trail, path: &str) -> Result<Option<Found>, Error> {
        let outside = || ErrorKind::Invalid.because("it leads outside the Git repository");
        let mut steps: Vec<String> = path.rsplit('/').map(str::to_owned).collect();
        let mut links = 0;
        while let Some(step) = steps.pop() {
            match step.as_str() {
                "" | "." => continue,
                ".." if trail.len() == 1 => return Err(outside()),
                ".." => {
                    trail.pop();
                    continue;
                }
                _ => {}
            }
            let Some(entry) = self.listing(&trail)?.get(&step).copied() else { return Ok(None) };
            if entry.mode.is_tree() {
                trail.push(entry.id);
            } else if entry.mode.is_commit() {
                return Err(ErrorKind::Invalid
                    .because("it is in a submodule; use that repository as the source"));
            } else if entry.mode.is_link() {
                links += 1;
                let target = self.blob(entry.id, &step)?;
                if links > limits::SYMLINKS || target.len() > 4096 {
                    return Err(
                        ErrorKind::Malformed.because("symbolic links are too long or form a loop")
                    );
                } else if target.starts_with(b"/") {
                    return Err(outside());
                }
                steps.extend(String::from_utf8_lossy(&target).rsplit('/').map(str::to_owned));
            } else {
                return Ok(steps.is_empty().then_some(Found::File(entry.id)));
            }
        }
        Ok(Some(Found::Folder(trail)))
    }

    fn listing(&mut self, trail: &Trail) -> Result<Listing, Error> {
        let id = trail.last().copied().unwrap_or(self.root);
        if let Some(listing) = self.listings.get(&id) {
            return Ok(listing.clone());
        }
        let object = self.object(id, Kind::Tree)?;
        let size = object.data.len();
        limits::FILE.check(size as u64).map_err(|error| error.within("a folder's listing"))?;
        let mut listing = BTreeMap::new();
        for entry in object.try_into_tree_iter().into_iter().flatten() {
            let entry = entry.map_err(damaged)?;
            let name = entry.filename.to_string();
            if matches!(name.as_str(), "" | "." | "..") || name.contains('/') {
                return Err(ErrorKind::Malformed
                    .because(format!("{:?} is not a file name", excerpt(&name))));
            }
            listing.insert(name, Entry { mode: entry.mode, id: entry.oid.to_owned() });
        }
        self.charge(size)?;
        Ok(self.listings.entry(id).or_insert(Rc::new(listing)).clone())
    }

    fn blob(&mut self, id: ObjectId, name: &str) -> Result<Vec<u8>, Error> {
        let data = self.object(id, Kind::Blob)?.data;
        limits::FILE.check(data.len() as u64).map_err(|error| error.within(excerpt(name)))?;
        let data = data.to_vec();
        self.bytes += data.len() as u64;
        limits::CHART.check(self.bytes).map(|()| data)
    }

    /// Counts one name or listing. Trees can repeat each other, so a small pack can spell out any number of files.
    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.overdue.check()?;
        self.entries += 1;
        self.bytes += bytes as u64;
        if self.entries > limits::TREE_ENTRIES {
            let message =
                format!("the chart has more than {} files and folders", limits::TREE_ENTRIES);
            return Err(ErrorKind::TooLarge.because(message));
        }
        limits::CHART.check(self.bytes)
    }

    fn object(&mut self, id: ObjectId, kind: Kind) -> Result<Data<'_>, Error> {
        self.overdue.check()?;
        let found =
            self.pack.0.find(&id, &mut self.buffer, &mut self.inflate, &mut gix_pack::cache::Never);
        found
            .map_err(damaged)?
            .map(|(data, _)| data)
            .filter(|data| data.kind == kind)
            .ok_or_else(|| not_a(id, kind))
    }
}

fn not_a(id: ObjectId, kind: Kind) -> Error {
    ErrorKind::Malformed.because(format!("the server sent no {kind} {id}"))
}
