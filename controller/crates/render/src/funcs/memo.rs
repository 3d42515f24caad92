//! Records what is random or depends on the clock, so that a second render can give the same manifests.
//!
//! A result is filed under its call site (which includes the chain of includes and the file), its purpose, its
//! arguments and how often that same call came before. Calls elsewhere, appearing or disappearing, shift nothing.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use data_encoding::HEXLOWER;
use gotemplate::{Call, Result, Str, Value};
use serde::{Deserialize, Serialize};

use super::State;

/// What an entry costs beside its text, in the recorder and in the finished memo.
const ENTRY_BYTES: usize = 256;

/// The random values, keys, certificates and clock readings of a render. It is as secret as the manifests.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Memo(Arc<BTreeMap<String, String>>);

impl Memo {
    /// Whether the render was free of such calls.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds what a later render drew, so that a branch which comes back gets its earlier values.
    pub fn extend(&mut self, later: &Memo) {
        Arc::make_mut(&mut self.0).extend(BTreeMap::clone(&later.0));
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memo({} entries)", self.0.len())
    }
}

/// The memo being replayed, and the one being written.
pub struct Recorder {
    replay: Memo,
    /// Kept as `Str`, which counts against the memory budget.
    results: Vec<(String, Str)>,
    occurrences: HashMap<String, u64>,
}

impl Recorder {
    pub fn new(replay: Option<&Memo>) -> Self {
        Self {
            replay: replay.cloned().unwrap_or_default(),
            results: Vec::new(),
            occurrences: HashMap::new(),
        }
    }

    pub fn into_memo(self) -> Memo {
        Memo(Arc::new(
            self.results
                .into_iter()
                .map(|(key, text)| (key, text.to_text().into_owned()))
                .collect(),
        ))
    }
}

/// What this call gave in the render being replayed, or else what `draw` gives now.
pub fn remember(
    call: &mut Call,
    purpose: &str,
    args: &[Value],
    draw: impl FnOnce() -> Result<String>,
) -> Result<Str> {
    let meter = call.meter;
    let mut hash = Context::new(&SHA256);
    hash.update(&call.site.to_le_bytes());
    hash.update(purpose.as_bytes());
    for arg in args {
        let text = gotemplate::fmt::to_str(arg, meter)?;
        meter.work(text.len() / 64)?;
        hash.update(&(text.len() as u64).to_le_bytes());
        hash.update(&text);
    }
    let identity = HEXLOWER.encode(&hash.finish().as_ref()[..12]);

    let recorder = &mut call.state::<State>()?.recorder;
    meter.reserve(recorder.results.len() * ENTRY_BYTES)?;
    let occurrence = recorder.occurrences.entry(identity.clone()).or_default();
    let key = format!("{identity}.{occurrence}");
    *occurrence += 1;
    let result = match recorder.replay.0.get(&key) {
        Some(earlier) => Str::from(earlier.as_str()),
        None => {
            // Making a key or a hash is slow, so every limit is checked first.
            meter.check()?;
            draw()?.into()
        }
    };
    recorder.results.push((key, result.clone()));
    Ok(result)
}

/// The error for a replayed entry that no render could have written.
pub fn damaged() -> gotemplate::Error {
    "the record of an earlier render's random values is damaged".into()
}
