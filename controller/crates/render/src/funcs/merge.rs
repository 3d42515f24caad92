//! `merge` and `mergeOverwrite`.
//!
//! Maps under the same key are merged in place. Anything else is taken from the source, by reference, if the
//! destination lacks it or holds something empty: `false`, 0, `""`, nil or an empty list or map.

use gotemplate::{Args, Element, Map, Meter, Result, Value};

/// What happens to a value that the destination already holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Conflict {
    Keep,
    /// Even nil replaces it.
    Overwrite,
}

/// Merges the other arguments, in order, into the first.
pub fn merge_all(meter: &Meter, args: Args, conflict: Conflict) -> Result<Value> {
    let mut target = args.map(0);
    for source in args.rest(1).iter().filter_map(Value::as_map).filter(|source| !source.is_nil()) {
        if target.is_nil() {
            target = Map::new();
        }
        merge(meter, &target, source, conflict, 0)?;
    }
    Ok(target.into())
}

fn merge(
    meter: &Meter,
    target: &Map,
    source: &Map,
    conflict: Conflict,
    depth: usize,
) -> Result<()> {
    if target.address() == source.address() || target.is_nil() {
        return Ok(());
    }
    meter.visit(depth)?;
    meter.work(2 * source.len())?;
    let _held = meter.inside(source.len())?;
    let overwrite = conflict == Conflict::Overwrite;
    for (key, new) in source.entries() {
        meter.work(key.len() / 64)?;
        let replace = match (target.get(&key), &new) {
            (_, Value::Nil) => overwrite,
            (Some(Value::Map(old)), Value::Map(new)) => {
                merge(meter, &old, new, conflict, depth + 1)?;
                old.is_empty()
            }
            (Some(old), _) => overwrite || !old.is_true(),
            (None, _) => true,
        };
        if !replace {
            continue;
        }
        if ![Element::Any, source.ty().element].contains(&target.ty().element) {
            return Err(
                format!("cannot merge a {} into a {}", source.ty().name, target.ty().name).into()
            );
        }
        target.insert(key, new);
    }
    Ok(())
}
