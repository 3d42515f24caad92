//! Arithmetic and sequences. Integers are `int64` and wrap around; the `f` forms compute in decimal.

use gotemplate::Param::{Any, Float, Int, String as Text};
use gotemplate::{Args, Call, Function, List, ListType, Meter, Result, Value, fmt};

use super::convert::{Buffer, parse_decimal, to_float, to_int};
use super::decimal::Decimal;

const DIVISION_BY_ZERO: &str = "division by zero";

pub static FUNCTIONS: &[Function] = &[
    Function::new("int", &[Any], |_, args| Ok(Value::Int(to_int(args.any(0))))),
    Function::new("int64", &[Any], |_, args| Ok(Value::Int64(to_int(args.any(0))))),
    Function::new("float64", &[Any], |_, args| Ok(to_float(args.any(0)).into())),
    Function::new("atoi", &[Text], |_, args| Ok(Value::Int(parse_decimal(args.str(0))))),
    Function::new("toDecimal", &[Any], |call, args| {
        Ok(Value::Int64(
            i64::from_str_radix(&fmt::to_str(args.any(0), call.meter)?.to_text(), 8).unwrap_or(0),
        ))
    }),
    Function::variadic("add", &[], Any, |_, args| integers(args, i64::wrapping_add)),
    Function::new("add1", &[Any], |_, args| Ok(Value::Int64(to_int(args.any(0)).wrapping_add(1)))),
    Function::new("sub", &[Any, Any], |_, args| integers(args, i64::wrapping_sub)),
    Function::variadic("mul", &[Any], Any, |_, args| integers(args, i64::wrapping_mul)),
    Function::new("div", &[Any, Any], |_, args| divide(args, i64::wrapping_div)),
    Function::new("mod", &[Any, Any], |_, args| divide(args, i64::wrapping_rem)),
    Function::variadic("max", &[Any], Any, |_, args| integers(args, i64::max)),
    Function::variadic("min", &[Any], Any, |_, args| integers(args, i64::min)),
    Function::variadic("addf", &[], Any, |call, args| {
        decimals(call.meter, &args, |a, b| Some(a.plus(b)))
    }),
    Function::new("add1f", &[Any], |call, args| {
        decimals(call.meter, &[args.any(0).clone(), Value::Int(1)], |a, b| Some(a.plus(b)))
    }),
    Function::variadic("subf", &[Any], Any, |call, args| {
        decimals(call.meter, &args, |a, b| Some(a.minus(b)))
    }),
    Function::variadic("mulf", &[Any], Any, |call, args| {
        decimals(call.meter, &args, |a, b| Some(a.times(b)))
    }),
    Function::variadic("divf", &[Any], Any, |call, args| {
        decimals(call.meter, &args, Decimal::divided_by)
    }),
    Function::variadic(
        "maxf",
        &[Any],
        Any,
        |_, args| Ok(largest(args.iter().map(to_float)).into()),
    ),
    Function::variadic("minf", &[Any], Any, |_, args| {
        Ok((-largest(args.iter().map(|arg| -to_float(arg)))).into())
    }),
    Function::new("ceil", &[Any], |_, args| Ok(to_float(args.any(0)).ceil().into())),
    Function::new("floor", &[Any], |_, args| Ok(to_float(args.any(0)).floor().into())),
    Function::variadic("round", &[Any, Int], Float, |_, args| {
        let threshold = if args.len() > 2 { args.float(2) } else { 0.5 };
        let scale = 10_f64.powi(args.int(1).clamp(-400, 400) as i32);
        let scaled = scale * to_float(args.any(0));
        // The fraction of a negative number is negative, so those always round down.
        Ok((if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale)
            .into())
    }),
    Function::new("until", &[Int], |call, args| {
        int_list(call.meter, 0, args.int(0), args.int(0).signum())
    }),
    Function::new("untilStep", &[Int, Int, Int], |call, args| {
        int_list(call.meter, args.int(0), args.int(1), args.int(2))
    }),
    Function::variadic("seq", &[], Int, sequence),
];

fn integers(args: Args, operation: fn(i64, i64) -> i64) -> Result<Value> {
    Ok(Value::Int64(args.iter().map(to_int).reduce(operation).unwrap_or(0)))
}

fn divide(args: Args, operation: fn(i64, i64) -> i64) -> Result<Value> {
    if to_int(args.any(1)) == 0 { Err(DIVISION_BY_ZERO.into()) } else { integers(args, operation) }
}

fn decimals(
    meter: &Meter,
    args: &[Value],
    operation: fn(Decimal, Decimal) -> Option<Decimal>,
) -> Result<Value> {
    let mut operands = args
        .iter()
        .map(|arg| Decimal::new(to_float(arg)).ok_or("an operand is infinite or not a number"));
    let Some(mut result) = operands.next().transpose()? else { return Ok(0.0.into()) };
    for operand in operands {
        result = operation(result, operand?).ok_or(DIVISION_BY_ZERO)?;
        // Exact results grow with every operand, and printing one takes quadratic time.
        meter.work(16 + (result.size() as usize / 64).saturating_pow(2))?;
    }
    Ok(result.to_f64().into())
}

/// As in Go, infinity beats NaN, NaN beats every number, and 0 beats -0.
fn largest(numbers: impl Iterator<Item = f64>) -> f64 {
    let rank = |number: &f64| (*number == f64::INFINITY, number.is_nan());
    numbers.max_by(|a, b| rank(a).cmp(&rank(b)).then(a.total_cmp(b))).unwrap_or(0.0)
}

/// From `start` to just before `stop`. Empty if `step` does not lead there.
fn steps(start: i64, stop: i64, step: i64) -> impl ExactSizeIterator<Item = i64> {
    let leads_there = step != 0 && (step > 0) == (stop > start);
    let count = if leads_there { start.abs_diff(stop).div_ceil(step.unsigned_abs()) } else { 0 };
    (0..count as usize).map(move |index| start.wrapping_add(step.wrapping_mul(index as i64)))
}

fn int_list(meter: &Meter, start: i64, stop: i64, step: i64) -> Result<Value> {
    let numbers = steps(start, stop, step);
    meter.reserve_values(numbers.len())?;
    meter.work(numbers.len() / 4)?;
    Ok(List::typed(ListType::INTS, numbers.map(Value::Int).collect()).into())
}

/// Like the shell's `seq`, with the end included, on one line.
fn sequence(call: &mut Call, args: Args) -> Result<Value> {
    let (start, step, end) = match args.len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = steps(start, end.wrapping_add(direction), step.unwrap_or(direction));
    call.meter.work(numbers.len().saturating_mul(2))?;
    let mut out = Buffer::new(call.meter, numbers.len().saturating_mul(2))?;
    for (index, number) in numbers.enumerate() {
        out.push(&format!(" {number}").as_bytes()[usize::from(index == 0)..])?;
    }
    out.finish()
}
