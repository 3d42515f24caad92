//! Upper bounds on the work of one search, which keeps at most one thread at each position of the pattern.

use regex_syntax::hir::{Class, Hir, HirKind, Look};

/// Runs of text are grouped by powers of two, up to the first that is above every count.
const RUN_GROUPS: usize = 11;

/// The most positions that a search can be at, at once, in any text.
pub fn positions(tree: &Hir) -> usize {
    positions_within(tree, usize::MAX)
}

/// The most steps that a search of `text` takes. Finding out takes a pass over it.
pub fn steps(tree: &Hir, text: &[u8]) -> usize {
    let properties = tree.properties();
    let anchored = properties.look_set_prefix().contains(Look::Start);
    let reach = properties.maximum_len().filter(|_| anchored).unwrap_or(usize::MAX);
    let mut alphabet = [true; 256];
    alphabet[..128].fill(false);
    mark_ascii(tree, &mut alphabet);

    // A byte that the pattern cannot match ends every thread of the search. So in a short run between such bytes, no
    // thread gets far into a counted repetition.
    let mut bytes = [0_usize; RUN_GROUPS];
    for run in text[..reach.min(text.len())].split(|&byte| !alphabet[usize::from(byte)]) {
        let group = (run.len() + 1).next_power_of_two().ilog2() as usize;
        bytes[group.min(RUN_GROUPS - 1)] += run.len() + 1;
    }
    (0..RUN_GROUPS)
        .map(|group| bytes[group].saturating_mul(positions_within(tree, 1 << group)))
        .fold(0, usize::saturating_add)
}

/// As [`positions`], for threads that have read fewer than `length` characters.
fn positions_within(tree: &Hir, length: usize) -> usize {
    match tree.kind() {
        // Each thread inside a literal came in at a byte like its first, which the furthest of them has matched too.
        HirKind::Literal(literal) => {
            literal.0.iter().filter(|&byte| Some(byte) == literal.0.first()).count()
        }
        HirKind::Repetition(repetition) => {
            let count = repetition.max.unwrap_or(repetition.min.max(1)) as usize;
            let advances = repetition.sub.properties().minimum_len().is_some_and(|least| least > 0);
            let copies = if advances { count.min(length) } else { count };
            // A step covers a position with the fork before it. Repetitions of repetitions add forks alone.
            let fork = usize::from(matches!(repetition.sub.kind(), HirKind::Repetition(_)));
            positions_within(&repetition.sub, length).saturating_add(fork).saturating_mul(copies)
        }
        other => {
            let parts = other.subs().iter().map(|sub| positions_within(sub, length));
            parts.fold(1, usize::saturating_add)
        }
    }
}

/// Marks the ASCII characters that some part of the pattern takes.
fn mark_ascii(tree: &Hir, alphabet: &mut [bool; 256]) {
    let mut mark = |low: u32, high: u32| {
        (low..=high.min(127)).for_each(|code| alphabet[code as usize] = true);
    };
    match tree.kind() {
        HirKind::Literal(literal) => {
            literal.0.iter().for_each(|&byte| mark(byte.into(), byte.into()));
        }
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().for_each(|range| mark(range.start().into(), range.end().into()));
        }
        HirKind::Class(Class::Bytes(class)) => {
            class.iter().for_each(|range| mark(range.start().into(), range.end().into()));
        }
        other => other.subs().iter().for_each(|sub| mark_ascii(sub, alphabet)),
    }
}
