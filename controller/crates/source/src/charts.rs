//! Parsed charts, one for each content.
//!
//! A chart is found here only by the hash of bytes that the caller has in hand, never by a digest that a server
//! claimed, so sharing it gives nobody a chart that they could not download.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use aws_lc_rs::digest::{self, SHA256};
use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
use hrr_render::{Chart, File};
use parking_lot::Mutex;

use crate::cache::Weigh;
use crate::{Error, ErrorKind};

/// A SHA-256 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        digest::digest(&SHA256, bytes).into()
    }

    /// The hash of a sequence, which differs wherever the parts or their boundaries do.
    pub fn of_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
        let mut hasher = digest::Context::new(&SHA256);
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        hasher.finish().into()
    }

    /// Reads 64 hexadecimal digits, with or without `sha256:`.
    pub fn parse(text: &str) -> Option<Digest> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        HEXLOWER_PERMISSIVE.decode(digits.as_bytes()).ok()?.try_into().ok().map(Digest)
    }

    pub fn short(self) -> String {
        HEXLOWER.encode(&self.0[..6])
    }

    pub fn verify(self, expected: Digest) -> Result<(), Error> {
        if self == expected {
            return Ok(());
        }
        Err(ErrorKind::DigestMismatch
            .because(format!("the digest is {self}, but should be {expected}")))
    }
}

impl From<digest::Digest> for Digest {
    fn from(hash: digest::Digest) -> Digest {
        Digest(hash.as_ref().try_into().expect("a SHA-256 hash has 32 bytes"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", HEXLOWER.encode(&self.0))
    }
}

pub(crate) struct Parsed {
    pub chart: Arc<Chart>,
    /// The hash of the chart's archive, or of its files if it came from Git.
    pub digest: Digest,
    /// Whether the chart was built from a commit whose dependencies may resolve differently later.
    pub floating: bool,
}

impl Weigh for Parsed {
    fn weight(&self) -> usize {
        self.chart.weight()
    }
}

#[derive(Default)]
pub(crate) struct Charts(Mutex<HashMap<Digest, Weak<Parsed>>>);

impl Charts {
    /// `digest` must have been computed from `archive`.
    pub fn of_archive(&self, archive: &[u8], digest: Digest) -> Result<Arc<Parsed>, Error> {
        self.parse_once(digest, false, || Chart::from_archive(archive))
    }

    pub fn of_files(&self, files: Vec<File>, floating: bool) -> Result<Arc<Parsed>, Error> {
        let digest =
            Digest::of_parts(files.iter().flat_map(|file| [file.name.as_bytes(), &file.data]));
        self.parse_once(digest, floating, || Chart::from_files(files))
    }

    fn parse_once(
        &self,
        digest: Digest,
        floating: bool,
        parse: impl FnOnce() -> Result<Chart, hrr_render::Error>,
    ) -> Result<Arc<Parsed>, Error> {
        if let Some(known) = self.0.lock().get(&digest).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let parsed =
            Arc::new(Parsed { chart: Arc::new(parse().map_err(Error::chart)?), digest, floating });
        let mut charts = self.0.lock();
        charts.retain(|_, chart| chart.strong_count() > 0);
        // Somebody with other credentials may have parsed the same bytes meanwhile.
        let first = charts.entry(digest).or_insert_with(|| Arc::downgrade(&parsed)).upgrade();
        drop(charts);
        Ok(first.unwrap_or(parsed))
    }
}
