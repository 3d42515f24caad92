//! Every fixed limit. `docs/sources.md` lists them for users.

use std::time::Duration;

use crate::{Error, ErrorKind};

/// The most bytes that one thing may take.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    what: &'static str,
    mebibytes: u64,
}

impl Limit {
    pub const fn bytes(self) -> u64 {
        self.mebibytes << 20
    }

    pub fn exceeded(self) -> Error {
        ErrorKind::TooLarge
            .because(format!("{} is larger than the limit of {} MiB", self.what, self.mebibytes))
    }

    pub fn check(self, bytes: u64) -> Result<(), Error> {
        if bytes > self.bytes() { Err(self.exceeded()) } else { Ok(()) }
    }
}

pub(crate) const INDEX: Limit = Limit { what: "the index", mebibytes: 256 };
pub(crate) const INDEX_KEPT: Limit =
    Limit { what: "the index's list of versions and links", mebibytes: 48 };
pub(crate) const YAML_NODE: Limit =
    Limit { what: "one entry, or all that YAML anchors name,", mebibytes: 16 };
pub(crate) const ARCHIVE: Limit = Limit { what: "the chart archive", mebibytes: 32 };
pub(crate) const MANIFEST: Limit = Limit { what: "the manifest", mebibytes: 4 };
pub(crate) const TAGS: Limit = Limit { what: "the tag list", mebibytes: 8 };
pub(crate) const TOKEN: Limit = Limit { what: "the token", mebibytes: 1 };
pub(crate) const SCHEMA: Limit = Limit { what: "the schema", mebibytes: 8 };
pub(crate) const VALUE_FILES: Limit = Limit { what: "the sum of the value files", mebibytes: 5 };
pub(crate) const REFS: Limit = Limit { what: "the list of refs", mebibytes: 16 };
pub(crate) const PACK: Limit = Limit { what: "the commit's download", mebibytes: 256 };
pub(crate) const GIT_OBJECT: Limit = Limit { what: "a file in the commit", mebibytes: 100 };
pub(crate) const GIT_CHAIN: Limit = Limit { what: "a chain of deltas, unpacked,", mebibytes: 200 };
// The chart loader's own limits, applied to Git before the files are all in memory.
pub(crate) const CHART: Limit =
    Limit { what: "the chart", mebibytes: hrr_render::MAX_CHART_BYTES as u64 >> 20 };
pub(crate) const FILE: Limit =
    Limit { what: "the file", mebibytes: hrr_render::MAX_FILE_BYTES as u64 >> 20 };

pub(crate) const REDIRECTS: usize = 10;
pub(crate) const TAG_PAGES: usize = 1000;
pub(crate) const DEPENDENCIES: usize = 256;
pub(crate) const GIT_OBJECTS: u32 = 500_000;
pub(crate) const TREE_ENTRIES: usize = hrr_render::MAX_FILES;
pub(crate) const TREE_DEPTH: usize = 64;
pub(crate) const SYMLINKS: usize = 40;

pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The longest that a server may send nothing.
pub(crate) const SILENCE: Duration = Duration::from_secs(30);
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(3600);
pub(crate) const SCHEMA_AGE: Duration = Duration::from_secs(3600);

pub(crate) const DOWNLOADS_PER_TENANT: usize = 16;
pub(crate) const DOWNLOADS_PER_TENANT_AND_SERVER: usize = 4;
pub(crate) const JOBS_PER_TENANT: usize = 2;
pub(crate) const JOBS: usize = 8;
