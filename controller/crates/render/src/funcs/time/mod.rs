//! Dates and durations. The local zone is always UTC, so a render does not depend on where it runs.

mod duration;
mod instant;
mod layout;
mod objects;
mod parse;

use gotemplate::Param::{Any, String as Text};
use gotemplate::{Args, Call, Function, Meter, Result, Str, Value};

use self::instant::{Instant, NANOS_PER_SECOND, Zone};
use self::objects::{TIME, instant};
use super::convert::parse_decimal;
use super::memo::{damaged, remember};

const HTML_DATE: &[u8] = b"2006-01-02";

pub static FUNCTIONS: &[Function] = &[
    Function::new("now", &[], |call, _| now(call).map(Value::object)),
    Function::new("date", &[Text, Any], |call, args| date(call, args.str(0), args.any(1), "UTC")),
    Function::new("dateInZone", &[Text, Any, Text], |call, args| {
        date(call, args.str(0), args.any(1), &args.str(2).to_text())
    }),
    Function::new("htmlDate", &[Any], |call, args| date(call, HTML_DATE, args.any(0), "UTC")),
    Function::new("htmlDateInZone", &[Any, Text], |call, args| {
        date(call, HTML_DATE, args.any(0), &args.str(1).to_text())
    }),
    Function::new("unixEpoch", &[TIME], |_, args| {
        Ok(instant(args.any(0))?.seconds.to_string().into())
    }),
    Function::new("dateModify", &[Text, TIME], |_, args| {
        modify(args).or_else(|_| Ok(args.any(1).clone()))
    }),
    Function::new("mustDateModify", &[Text, TIME], |_, args| modify(args)),
    Function::new("toDate", &[Text, Text], |call, args| {
        Ok(Value::object(
            read(call.meter, args)?.unwrap_or(Instant::from_unix(Instant::ZERO_SECONDS)),
        ))
    }),
    Function::new("mustToDate", &[Text, Text], |call, args| {
        let time = read(call.meter, args)?.map(Value::object);
        time.ok_or_else(|| {
            format!("{:?} is not a time in the layout {:?}", args.str(1), args.str(0)).into()
        })
    }),
    Function::new("ago", &[Any], |call, args| {
        let then = time_or_now(call, args.any(0))?;
        Ok(duration::format(duration::round(now(call)?.since(&then), NANOS_PER_SECOND)).into())
    }),
    // As in Sprig, `duration` and `durationRound` ignore an `int`, and the floats that values files give.
    Function::new("duration", &[Any], |_, args| {
        let seconds = match args.any(0) {
            Value::Str(text) => parse_decimal(text),
            Value::Int64(seconds) => *seconds,
            _ => 0,
        };
        Ok(duration::format(seconds.wrapping_mul(NANOS_PER_SECOND)).into())
    }),
    Function::new("durationRound", &[Any], |call, args| {
        let nanos = match (args.any(0), instant(args.any(0))) {
            (Value::Str(text), _) => duration::parse(text).unwrap_or(0),
            (Value::Int64(nanos), _) => *nanos,
            (_, Ok(then)) => now(call)?.since(then),
            _ => 0,
        };
        Ok(duration::format_roughly(nanos).into())
    }),
];

fn now(call: &mut Call) -> Result<Instant> {
    let reading =
        remember(call, "now", &[], || Ok(jiff::Timestamp::now().as_nanosecond().to_string()))?;
    let nanos: i64 = reading.to_text().parse().map_err(|_| damaged())?;
    Ok(Instant { elapsed: Some(nanos % NANOS_PER_SECOND), ..Instant::from_unix(0).plus(nanos) })
}

/// Integers are seconds since 1970. Anything else, floats and strings included, means the present.
fn time_or_now(call: &mut Call, value: &Value) -> Result<Instant> {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => Ok(Instant::from_unix(*seconds)),
        other => instant(other).cloned().or_else(|_| now(call)),
    }
}

fn date(call: &mut Call, layout: &[u8], time: &Value, place: &str) -> Result<Value> {
    let time = time_or_now(call, time)?;
    format(call.meter, &time.in_zone(Zone::of_place(place, time.seconds)), layout)
}

fn format(meter: &Meter, time: &Instant, layout: &[u8]) -> Result<Value> {
    meter.reserve(layout.len().saturating_mul(8 + time.zone.name.len()))?;
    meter.work(layout.len().saturating_mul(4))?;
    Ok(Str::from(layout::format(time, layout)).into())
}

fn read(meter: &Meter, args: Args) -> Result<Option<Instant>> {
    meter.work(args.str(0).len().saturating_mul(4))?;
    Ok(parse::parse(args.str(0), args.str(1)))
}

fn modify(args: Args) -> Result<Value> {
    let nanos = duration::parse(args.str(0))
        .ok_or_else(|| format!("{:?} is not a duration such as 1h30m", args.str(0)))?;
    Ok(Value::object(instant(args.any(1))?.plus(nanos)))
}
