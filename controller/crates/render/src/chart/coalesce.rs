//! Combining given values with the defaults of a chart and its subcharts.
//!
//! This works on template values, whose maps are references, because Helm's results depend on which maps end up
//! shared: those two levels inside `global` are the same maps in every chart. The probes `globals`, `null-parent`
//! and `null-subchart` pin the oddities.

use gotemplate::{Error, Map, Meter, Result, Value};

use super::Instance;

const GLOBAL: &str = "global";

/// What a null means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// A given null deletes the default, and a null default is dropped.
    Delete,
    /// Nulls stay, for a later pass to act on.
    Keep,
}

/// Adds to `values` the defaults of the chart and, under their names, those of its subcharts.
pub(crate) fn add_defaults(
    values: &Map,
    chart: &Instance<'_>,
    nulls: Nulls,
    meter: &Meter,
) -> Result<()> {
    for (key, default) in chart.defaults(meter)?.entries() {
        meter.work(1 + chart.children.len() / 8)?;
        if let (Nulls::Delete, Value::Map(default)) = (nulls, &default)
            && !(values.contains_key(&key) && chart.has_child(&key))
        {
            drop_nulls(default);
        }
        match (values.get(&key), default) {
            (None, Value::Nil) | (Some(Value::Nil), _) if nulls == Nulls::Delete => {
                _ = values.remove(&key)
            }
            (None, default) => _ = values.insert(key, default),
            (Some(Value::Map(given)), Value::Map(default)) => {
                // Nulls under a subchart's name are meant for that subchart's own defaults.
                let nulls = if chart.has_child(&key) { Nulls::Keep } else { nulls };
                fill(&given, &default, nulls, meter, 0)?;
            }
            _ => {}
        }
    }
    for child in &chart.children {
        let name = child.metadata.name.as_str();
        let section = section(values, name).ok_or_else(|| {
            Error::new(format_args!("the values of the subchart {name} must be a map"))
        })?;
        values.insert(name, section.clone());
        pass_globals_down(values, &section, meter)?;
        add_defaults(&section, child, nulls, meter)?;
    }
    Ok(())
}

/// Gives `strong` whatever only `weak` has, at every depth. Nested maps are adopted, not copied.
pub(crate) fn fill(
    strong: &Map,
    weak: &Map,
    nulls: Nulls,
    meter: &Meter,
    depth: usize,
) -> Result<()> {
    meter.visit(depth)?;
    meter.work(strong.len() + weak.len())?;
    let nulled =
        strong.entries().into_iter().filter(|(_, value)| value.is_nil()).map(|(key, _)| key);
    for (key, value) in weak.entries() {
        match (strong.get(&key), value) {
            (None, value) => _ = strong.insert(key, value),
            (Some(Value::Map(strong)), Value::Map(weak)) => {
                fill(&strong, &weak, nulls, meter, depth + 1)?
            }
            (Some(Value::Nil), value) if nulls == Nulls::Delete && !value.is_nil() => {
                _ = strong.remove(&key)
            }
            _ => {}
        }
    }
    // Helm also writes the nulls into the weaker map, which shows where that is an imported part of a subchart.
    nulled.for_each(|key| _ = weak.insert(key, Value::Nil));
    Ok(())
}

/// The parent's globals win, except that a map and anything else never replace one another.
fn pass_globals_down(parent: &Map, child: &Map, meter: &Meter) -> Result<()> {
    let (Some(from), Some(to)) = (section(parent, GLOBAL), section(child, GLOBAL)) else {
        return Ok(());
    };
    meter.work(from.len())?;
    for (key, value) in from.entries() {
        let own = to.get(&key);
        match (value, own) {
            (Value::Map(map), own @ (None | Some(Value::Map(_)))) => {
                let copy = map.shallow_copy();
                meter.work(copy.len())?;
                if let Some(Value::Map(own)) = own {
                    fill(&copy, &own, Nulls::Keep, meter, 0)?;
                }
                to.insert(key, copy);
            }
            (Value::Map(_), _) | (_, Some(Value::Map(_))) => {}
            (value, _) => _ = to.insert(key, value),
        }
    }
    child.insert(GLOBAL, to);
    Ok(())
}

/// The map under a key, or a new one if the key is absent. `None` if something else is there.
fn section(values: &Map, key: &str) -> Option<Map> {
    values.get(key).map_or_else(|| Some(Map::new()), |value| value.as_map().cloned())
}

/// Removes the nulls at every depth. The map must be a fresh copy of defaults, so that it cannot contain itself.
fn drop_nulls(map: &Map) {
    map.retain(|value| {
        value.as_map().inspect(|nested| drop_nulls(nested));
        !value.is_nil()
    });
}

/// A copy that shares no map with the original.
pub(crate) fn copy(map: &Map, meter: &Meter) -> Result<Map> {
    Ok(Value::Map(map.clone()).deep_copy(meter)?.as_map().cloned().unwrap_or_default())
}

/// The value at a dotted path.
pub(crate) fn at_path(values: &Map, path: &str) -> Option<Value> {
    path.split('.').try_fold(Value::Map(values.clone()), |value, key| value.as_map()?.get(key))
}
