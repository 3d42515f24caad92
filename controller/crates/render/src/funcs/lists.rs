//! Lists. Results are `[]any` whatever the argument's type, and some empty ones are nil, which encodes as `null`.

use std::collections::HashSet;

use gotemplate::Param::{Any, Int};
use gotemplate::{Args, Call, Function, Kind, List, ListType, Meter, Result, Str, Value};

use super::convert::{to_int, to_list, to_str, to_strings};

pub static FUNCTIONS: &[Function] = &[
    Function::variadic("list", &[], Any, |_, args| Ok(List::new(args.to_vec()).into())),
    Function::new("append", &[Any, Any], |call, args| {
        joined(call.meter, &[&to_list(args.any(0), call.meter)?, args.rest(1)])
    }),
    Function::new("prepend", &[Any, Any], |call, args| {
        joined(call.meter, &[args.rest(1), &to_list(args.any(0), call.meter)?])
    }),
    Function::variadic("concat", &[], Any, |call, args| {
        let lists =
            args.iter().map(|list| to_list(list, call.meter)).collect::<Result<Vec<_>>>()?;
        if lists.iter().all(|list| list.is_empty()) {
            return Ok(List::nil(ListType::ANY).into());
        }
        joined(call.meter, &lists.iter().map(List::items).collect::<Vec<_>>())
    }),
    Function::new("first", &[Any], |call, args| end(call.meter, args.any(0), <[Value]>::first)),
    Function::new("last", &[Any], |call, args| end(call.meter, args.any(0), <[Value]>::last)),
    Function::new("rest", &[Any], |call, args| {
        without_end(call.meter, args.any(0), <[Value]>::split_first)
    }),
    Function::new("initial", &[Any], |call, args| {
        without_end(call.meter, args.any(0), <[Value]>::split_last)
    }),
    Function::new("reverse", &[Any], |call, args| {
        Ok(to_list(args.any(0), call.meter)?.iter().rev().cloned().collect::<List>().into())
    }),
    Function::new("compact", &[Any], |call, args| {
        filter(call.meter, args.any(0), |item| Ok(item.is_true()))
    }),
    Function::variadic("without", &[Any], Any, |call, args| {
        filter(call.meter, args.any(0), |item| Ok(!contains(call.meter, args.rest(1), item)?))
    }),
    Function::new("uniq", &[Any], unique),
    Function::new("has", &[Any, Any], |call, args| match args.any(1) {
        Value::Nil => Ok(false.into()),
        list => Ok(contains(call.meter, &to_list(list, call.meter)?, args.any(0))?.into()),
    }),
    Function::variadic("slice", &[Any], Any, slice),
    Function::new("chunk", &[Int, Any], chunk),
    Function::new("sortAlpha", &[Any], |call, args| {
        if args.any(0).kind() != Kind::Slice {
            return Ok(List::strings([to_str(args.any(0), call.meter)?]).into());
        }
        // A `[]string` is not copied, so the argument ends up sorted too.
        let list = to_strings(args.any(0), call.meter)?;
        let cost: usize =
            list.iter().filter_map(Value::as_str).map(|text| 1 + text.len() / 256).sum();
        call.meter.work(cost.saturating_mul(list.len().max(1).ilog2() as usize))?;
        call.meter.reserve_values(list.len())?;
        list.sort_strings();
        Ok(list.into())
    }),
];

fn joined(meter: &Meter, parts: &[&[Value]]) -> Result<Value> {
    meter.reserve_values(parts.iter().map(|part| part.len()).sum())?;
    Ok(List::new(parts.concat()).into())
}

fn end(meter: &Meter, list: &Value, pick: fn(&[Value]) -> Option<&Value>) -> Result<Value> {
    let list = list.as_list().cloned().map_or_else(|| to_list(list, meter), Ok)?;
    Ok(pick(&list).cloned().unwrap_or_default())
}

type Split = fn(&[Value]) -> Option<(&Value, &[Value])>;

fn without_end(meter: &Meter, list: &Value, split: Split) -> Result<Value> {
    split(&to_list(list, meter)?)
        .map_or_else(|| Ok(List::nil(ListType::ANY).into()), |(_, kept)| joined(meter, &[kept]))
}

fn filter(
    meter: &Meter,
    list: &Value,
    mut keep: impl FnMut(&Value) -> Result<bool>,
) -> Result<Value> {
    let mut kept = Vec::new();
    for item in to_list(list, meter)?.iter() {
        if keep(item)? {
            kept.push(item.clone());
        }
    }
    Ok(List::new(kept).into())
}

fn contains(meter: &Meter, items: &[Value], wanted: &Value) -> Result<bool> {
    for item in items {
        if wanted.deep_equal(item, meter)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Strings and numbers are hashed; only the rest are compared in pairs.
fn unique(call: &mut Call, args: Args) -> Result<Value> {
    #[derive(PartialEq, Eq, Hash)]
    enum Key {
        Text(Str),
        Int(i64),
        Int64(i64),
        Float(u64),
    }
    let (mut keys, mut others) = (HashSet::new(), Vec::new());
    filter(call.meter, args.any(0), |item| {
        call.meter.work(2 + item.as_str().map_or(0, |text| text.len() / 64))?;
        call.meter.reserve_values(4 * keys.len())?;
        Ok(match item {
            Value::Str(text) => keys.insert(Key::Text(text.clone())),
            Value::Int(number) => keys.insert(Key::Int(*number)),
            Value::Int64(number) => keys.insert(Key::Int64(*number)),
            // Adding zero turns -0 into 0.
            Value::Float(number) => {
                number.is_nan() || keys.insert(Key::Float((number + 0.0).to_bits()))
            }
            _ if contains(call.meter, &others, item)? => false,
            _ => {
                others.push(item.clone());
                true
            }
        })
    })
}

fn slice(call: &mut Call, args: Args) -> Result<Value> {
    let list =
        args.any(0).as_list().cloned().map_or_else(|| to_list(args.any(0), call.meter), Ok)?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let (start, end) = (to_int(args.any(1)), args.get(2).map_or(list.len() as i64, to_int));
    if start < 0 || start > end || end > list.len() as i64 {
        return Err(format!("cannot take {start} to {end} of {} elements", list.len()).into());
    }
    let range = start as usize..end as usize;
    call.meter.work(range.len() / 4)?;
    Ok(match args.any(0) {
        Value::Bytes(bytes) => Value::bytes(bytes.slice(range)),
        _ => List::typed(list.ty(), list[range].to_vec()).into(),
    })
}

fn chunk(call: &mut Call, args: Args) -> Result<Value> {
    let (size, list) = (args.int(0), to_list(args.any(1), call.meter)?);
    let reach = size.unsigned_abs() as usize;
    // Sprig's arithmetic lets a negative size through for short lists.
    let items = match (size, list.len()) {
        (1.., _) | (..=-2, 1) => list.items(),
        (..=-1, length @ 2..) if length - 1 <= reach => &[],
        _ => return Err(format!("cannot make chunks of {size}").into()),
    };
    call.meter.reserve_values(items.len() + 5 * (items.len() / reach))?;
    call.meter.work(items.len() / reach)?;
    let chunks = items.chunks(reach).map(|chunk| List::new(chunk.to_vec()).into());
    Ok(List::typed(ListType::LISTS, chunks.collect()).into())
}
