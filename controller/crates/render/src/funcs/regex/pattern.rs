//! Compiled patterns, the cache that holds them for one render, and searching as Go does.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gotemplate::{Meter, Result, Str};
use regex_automata::meta;

use super::cost;
use super::syntax::{self, Error, Syntax};

/// The most memory that one compiled automaton may take without being charged to the budget.
const MAX_PROGRAM_BYTES: usize = 4 << 20;
/// The most memory for an automaton that is charged to the budget. Any one Unicode class fits at the largest count.
const MAX_LARGE_PROGRAM_BYTES: usize = 32 << 20;
/// The most memory for the states that one pattern builds while it searches.
const MAX_SEARCH_BYTES: usize = 256 << 10;
/// When the patterns of a render may hold more than this, they are dropped. Large ones are paid for, and stay.
const MAX_CACHE_BYTES: usize = 32 << 20;
/// Below this length, building a DFA costs more than it saves.
const LONG_TEXT: usize = 1024;
/// If the quick estimate of a search's work is above this, a closer estimate is worked out.
const MAX_ROUGH_STEPS: usize = 10_000_000;

/// A compiled pattern.
pub struct Pattern {
    engine: meta::Regex,
    /// Group numbers by name.
    pub names: Vec<(String, usize)>,
    source: Str,
    positions: usize,
    is_large: bool,
}

/// The subjects that a pattern is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Subjects {
    long: bool,
    only_ascii: bool,
}

/// Patterns by their text and their subjects. Refusals are kept too.
#[derive(Default)]
pub struct Cache {
    patterns: HashMap<(Str, Subjects), Result<Rc<Pattern>, Error>>,
    bytes: usize,
}

impl Cache {
    /// `source`, compiled for searching `text` and no other. The outer error is the budget's.
    pub fn get(
        &mut self,
        meter: &Meter,
        source: &Str,
        text: &[u8],
    ) -> Result<Result<Rc<Pattern>, Error>> {
        let subjects = Subjects { long: text.len() >= LONG_TEXT, only_ascii: text.is_ascii() };
        let key = (source.clone(), subjects);
        if let Some(known) = self.patterns.get(&key) {
            return Ok(known.clone());
        }
        meter.check()?;
        meter.work(100)?;
        let compiled = match syntax::parse_for(source, subjects.only_ascii) {
            Ok(syntax) => Pattern::compile(meter, source, syntax, subjects.long)?.map(Rc::new),
            Err(error) => Err(error),
        };
        if self.bytes > MAX_CACHE_BYTES {
            self.patterns.retain(|_, known| known.as_ref().is_ok_and(|pattern| pattern.is_large));
            self.bytes = 0;
        }
        let unpaid = compiled.as_ref().ok().filter(|pattern| !pattern.is_large);
        self.bytes += 4 * unpaid.map_or(0, |pattern| pattern.engine.memory_usage());
        self.bytes += MAX_SEARCH_BYTES;
        self.patterns.insert(key, compiled.clone());
        Ok(compiled)
    }
}

/// An engine whose automata each fit in `limit` bytes, if there is one.
fn build(
    meter: &Meter,
    syntax: &Syntax,
    limit: usize,
    with_dfa: bool,
) -> Result<Option<meta::Regex>> {
    let config = meta::Config::new()
        .nfa_size_limit(Some(limit))
        .hybrid_cache_capacity(MAX_SEARCH_BYTES / 2)
        .hybrid(with_dfa)
        .auto_prefilter(with_dfa)
        .dfa(false)
        .onepass(false)
        .pool_capacity(1);
    let engine = meta::Builder::new().configure(config).build_from_hir(&syntax.tree).ok();
    meter.work(engine.as_ref().map_or(limit, meta::Regex::memory_usage) / 16)?;
    Ok(engine)
}

/// A search keeps the bounds of every group for every state.
fn search_bytes(engine: &meta::Regex) -> usize {
    engine.captures_len().saturating_mul(engine.memory_usage())
}

impl Pattern {
    fn compile(
        meter: &Meter,
        source: &Str,
        syntax: Syntax,
        for_long_text: bool,
    ) -> Result<Result<Self, Error>> {
        let small = build(meter, &syntax, MAX_PROGRAM_BYTES, for_long_text)?
            .filter(|engine| search_bytes(engine) <= 4 * MAX_PROGRAM_BYTES);
        let is_large = small.is_none();
        let engine = match small {
            Some(engine) => engine,
            None => {
                // Compiling holds a draft beside the finished automaton, hence twice the size. No DFA is built, since
                // it would need a second automaton.
                meter.reserve(2 * MAX_LARGE_PROGRAM_BYTES)?;
                let Some(engine) = build(meter, &syntax, MAX_LARGE_PROGRAM_BYTES, false)? else {
                    return Ok(Err(Error::TooLarge));
                };
                meter.hold(search_bytes(&engine).saturating_add(engine.memory_usage()))?;
                engine
            }
        };
        let positions = cost::positions(&syntax.tree);
        Ok(Ok(Self { engine, names: syntax.names, source: source.clone(), positions, is_large }))
    }

    /// A search cannot be interrupted, so its worst case must fit in what is left of the budget.
    /// Few searches come near their worst case, so this returns that cost and does not charge it.
    fn afford(&self, meter: &Meter, text: &[u8]) -> Result<usize> {
        let with_groups = |steps: usize| steps.saturating_mul(1 + self.engine.captures_len() / 16);
        let rough = with_groups(self.positions.saturating_mul(text.len()));
        if rough <= MAX_ROUGH_STEPS && meter.afford(rough).is_ok() {
            return Ok(rough);
        }
        meter.check()?;
        meter.work(self.source.len() + text.len() / 16)?;
        // Few searches need the closer bound, so the tree is not kept for it.
        let syntax = syntax::parse(&self.source).map_err(gotemplate::Error::new)?;
        let steps = with_groups(cost::steps(&syntax.tree, text));
        meter.afford(steps).map(|()| steps).map_err(|error| {
            let length = text.len();
            error.after(format_args!(
                "searching {length} bytes for this pattern could take {steps} steps; counting those, "
            ))
        })
    }

    /// Prepares a search, if the budget allows it.
    pub fn search<'a>(&'a self, meter: &'a Meter, text: &'a [u8]) -> Result<Search<'a>> {
        let steps = self.afford(meter, text)?;
        let mut search = Search {
            engine: &self.engine,
            meter,
            steps,
            text: Cow::Borrowed(text),
            repairs: Vec::new(),
        };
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
    /// The most that finding one match takes.
    steps: usize,
    text: Cow<'a, [u8]>,
    /// Where each replacement starts in `text`.
    repairs: Vec<usize>,
}

impl Search<'_> {
    fn original(&self, range: Range<usize>) -> Range<usize> {
        let position = |at: usize| at - 2 * self.repairs.partition_point(|&repair| repair < at);
        position(range.start)..position(range.end)
    }

    /// Finding one match may scan all the remaining text, so the worst case must fit again after each.
    fn count_match(&self) -> Result<()> {
        self.meter.work(4)?;
        self.meter.afford(self.steps)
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
