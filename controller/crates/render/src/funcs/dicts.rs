//! Maps. `set`, `unset` and `merge` change their first argument; `keys` and `values` come in key order.

use gotemplate::Param::{Any, Map as Dict, String as Text};
use gotemplate::{Args, Call, Function, List, Map, MapType, Result, Value};

use super::convert::to_str;
use super::merge::{Conflict, merge_all};

pub static FUNCTIONS: &[Function] = &[
    Function::variadic("dict", &[], Any, |call, args| {
        let mut entries = Vec::with_capacity(args.len().div_ceil(2));
        for pair in args.chunks(2) {
            entries.push((
                to_str(&pair[0], call.meter)?,
                pair.get(1).map_or_else(|| "".into(), Value::clone),
            ));
        }
        Ok(Map::from_entries(entries).into())
    }),
    Function::new("get", &[Dict, Text], |_, args| {
        Ok(args.map(0).get(args.str(1)).unwrap_or_else(|| "".into()))
    }),
    Function::new("hasKey", &[Dict, Text], |_, args| {
        Ok(args.map(0).contains_key(args.str(1)).into())
    }),
    Function::new("set", &[Dict, Text, Any], |_, args| {
        let map = args.map(0);
        if map.is_nil() {
            return Err("cannot set a key of a nil map".into());
        }
        map.insert(args.str(1), args.any(2).clone());
        Ok(map.into())
    }),
    Function::new("unset", &[Dict, Text], |_, args| {
        let map = args.map(0);
        map.remove(args.str(1));
        Ok(map.into())
    }),
    Function::variadic("merge", &[Dict], Dict, |call, args| {
        merge_all(call.meter, args, Conflict::Keep)
    }),
    Function::variadic("mergeOverwrite", &[Dict], Dict, |call, args| {
        merge_all(call.meter, args, Conflict::Overwrite)
    }),
    Function::variadic("keys", &[], Dict, |call, args| {
        let maps = || args.iter().filter_map(Value::as_map);
        let count = maps().map(Map::len).sum();
        call.meter.reserve_values(count)?;
        call.meter.work(count)?;
        Ok(List::strings(maps().flat_map(Map::keys)).into())
    }),
    Function::new("values", &[Dict], |call, args| {
        call.meter.work(args.map(0).len())?;
        Ok(List::new(args.map(0).values()).into())
    }),
    Function::variadic("pluck", &[Text], Dict, |call, args| {
        call.meter.work(args.rest(1).len().saturating_mul(args.str(0).len() / 64))?;
        Ok(args
            .rest(1)
            .iter()
            .filter_map(|map| map.as_map()?.get(args.str(0)))
            .collect::<List>()
            .into())
    }),
    Function::variadic("pick", &[Dict], Text, |_, args| {
        let map = args.map(0);
        let keys = args.rest(1).iter().filter_map(Value::as_str);
        Ok(keys.filter_map(|key| Some((key, map.get(key)?))).collect::<Map>().into())
    }),
    Function::variadic("omit", &[Dict], Text, |call, args| {
        call.meter.work(args.map(0).len())?;
        let copy = if args.map(0).is_nil() { Map::new() } else { args.map(0).shallow_copy() };
        args.rest(1).iter().filter_map(Value::as_str).for_each(|key| _ = copy.remove(key));
        Ok(copy.into())
    }),
    Function::variadic("dig", &[], Any, dig),
];

/// Takes keys, a default and a map. Named map types such as that of `.Values` are refused, as in Helm.
fn dig(_: &mut Call, args: Args) -> Result<Value> {
    let [keys @ .., default, root] = args.0 else {
        return Err("dig needs keys, a default and a map".into());
    };
    if keys.is_empty() || keys.iter().any(|key| key.as_str().is_none()) {
        return Err("dig needs at least one key, and keys must be strings".into());
    }
    let mut found = root.clone();
    for key in keys.iter().filter_map(Value::as_str) {
        let Some(map) = found.as_map().filter(|map| map.ty() == MapType::ANY) else {
            return Err(format!(
                "cannot look for {key:?} in a value of type {}",
                found.type_name()
            )
            .into());
        };
        let Some(next) = map.get(key) else { return Ok(default.clone()) };
        found = next;
    }
    Ok(found)
}
