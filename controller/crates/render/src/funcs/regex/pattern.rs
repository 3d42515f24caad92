//! Compiled patterns, the cache that holds them for one render, and searching as Go does.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gotemplate::{Meter, Result, Str};
use regex_automata::meta;

use super::syntax::{self, Error};

/// For one automaton.
const MAX_PROGRAM_BYTES: usize = 4 << 20;
/// For the states that one pattern builds while it searches.
const MAX_SEARCH_BYTES: usize = 256 << 10;
/// When the patterns of a render may hold more than this, they are dropped.
const MAX_CACHE_BYTES: usize = 32 << 20;
/// Below this length, building a DFA costs more than it saves.
const LONG_TEXT: usize = 1024;

/// A compiled pattern.
pub struct Pattern {
    engine: meta::Regex,
    /// Group numbers by name.
    pub names: Vec<(String, usize)>,
    positions: usize,
}

/// Patterns by their text and by whether they are tuned for long subjects. Refusals are kept too.
#[derive(Default)]
pub struct Cache {
    patterns: HashMap<(Str, bool), Result<Rc<Pattern>, Error>>,
    bytes: usize,
}

impl Cache {
    /// `source`, compiled for searching `text`. The outer error is the budget's.
    pub fn get(
        &mut self,
        meter: &Meter,
        source: &Str,
        text: &[u8],
    ) -> Result<Result<Rc<Pattern>, Error>> {
        let key = (source.clone(), text.len() >= LONG_TEXT);
        if let Some(known) = self.patterns.get(&key) {
            return Ok(known.clone());
        }
        meter.check()?;
        let compiled = Pattern::compile(source, key.1).map(Rc::new);
        let program = compiled.as_ref().map_or(0, |pattern| pattern.engine.memory_usage());
        meter.work(100 + program / 16)?;
        if self.bytes > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        self.bytes += 4 * program + MAX_SEARCH_BYTES;
        self.patterns.insert(key, compiled.clone());
        Ok(compiled)
    }
}

impl Pattern {
    fn compile(source: &[u8], for_long_text: bool) -> Result<Self, Error> {
        let syntax = syntax::parse(source)?;
        let config = meta::Config::new()
            .nfa_size_limit(Some(MAX_PROGRAM_BYTES))
            .hybrid_cache_capacity(MAX_SEARCH_BYTES / 2)
            .hybrid(for_long_text)
            .auto_prefilter(for_long_text)
            .dfa(false)
            .onepass(false)
            .pool_capacity(1);
        let engine = meta::Builder::new()
            .configure(config)
            .build_from_hir(&syntax.tree)
            .map_err(|_| Error::TooLarge)?;
        // A search keeps the bounds of every group for every state.
        if engine.captures_len().saturating_mul(engine.memory_usage()) > 4 * MAX_PROGRAM_BYTES {
            return Err(Error::TooLarge);
        }
        let positions = syntax.positions.saturating_mul(1 + engine.captures_len() / 16);
        Ok(Self { engine, names: syntax.names, positions })
    }

    /// Prepares a search. It cannot be interrupted, so its worst case must fit in what is left of the budget.
    /// Few come near theirs, so that is not what is charged.
    pub fn search<'a>(&'a self, meter: &'a Meter, text: &'a [u8]) -> Result<Search<'a>> {
        meter.afford(self.positions.saturating_mul(text.len()))?;
        let mut search =
            Search { engine: &self.engine, meter, text: Cow::Borrowed(text), repairs: Vec::new() };
        if str::from_utf8(text).is_err() {
            meter.reserve(text.len().saturating_mul(24))?;
            let mut repaired = Vec::new();
            for chunk in text.utf8_chunks() {
                repaired.extend(chunk.valid().bytes());
                for _ in chunk.invalid() {
                    search.repairs.push(repaired.len());
                    repaired.extend("\u{fffd}".bytes());
                }
            }
            search.text = Cow::Owned(repaired);
        }
        Ok(search)
    }
}

/// One pattern and one subject. Go sees each byte that is not UTF-8 as U+FFFD, so those are replaced for the engine;
/// the positions given out are in the original.
pub struct Search<'a> {
    engine: &'a meta::Regex,
    meter: &'a Meter,
    text: Cow<'a, [u8]>,
    /// Where each replacement starts in `text`.
    repairs: Vec<usize>,
}

impl Search<'_> {
    fn original(&self, range: Range<usize>) -> Range<usize> {
        let position = |at: usize| at - 2 * self.repairs.partition_point(|&repair| repair < at);
        position(range.start)..position(range.end)
    }

    /// Finding one match may scan all the remaining text, so long subjects read the clock after each.
    fn count_match(&self) -> Result<()> {
        self.meter.work(4)?;
        if self.text.len() >= LONG_TEXT { self.meter.check() } else { Ok(()) }
    }

    pub fn is_match(&self) -> bool {
        self.engine.is_match(&*self.text)
    }

    /// The matches, without overlaps.
    pub fn matches(&self) -> impl Iterator<Item = Result<Range<usize>>> {
        self.engine
            .find_iter(&*self.text)
            .map(|found| self.count_match().map(|()| self.original(found.range())))
    }

    /// The groups of each match, starting with the whole. Those that took no part are `None`.
    pub fn groups(&self) -> impl Iterator<Item = Result<Vec<Option<Range<usize>>>>> {
        self.engine.captures_iter(&*self.text).map(|groups| {
            self.count_match()?;
            Ok(groups.iter().map(|group| Some(self.original(group?.range()))).collect())
        })
    }
}
