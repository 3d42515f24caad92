//! Times, durations, months, weekdays and zones as template values, with the methods that Go gives them.

use gotemplate::Param::{Int, Named, NamedInt64, String as Text};
use gotemplate::{Method, Object, Param, Result, Str, Value};
use jiff::civil::DateTime;

use super::duration::{self, HOUR, MINUTE, SECOND};
use super::instant::{Instant, NANOS_PER_SECOND, Zone};
use super::layout::{self, MONTHS, WEEKDAYS};

pub const TIME: Param = Named("time.Time");
const DURATION: Param = NamedInt64("time.Duration");
const STRING: Method = Method::new("String", &[], |this, _, meter| {
    gotemplate::fmt::to_str(this, meter).map(Value::Str)
});

static TIME_METHODS: &[Method] = &[
    STRING,
    Method::new("Format", &[Text], |this, args, meter| {
        super::format(meter, instant(this)?, args.str(0))
    }),
    Method::new("Unix", &[], |this, _, _| Ok(Value::Int64(instant(this)?.seconds))),
    Method::new("UnixMilli", &[], |this, _, _| since_1970(this, 1_000_000)),
    Method::new("UnixMicro", &[], |this, _, _| since_1970(this, 1_000)),
    Method::new("UnixNano", &[], |this, _, _| since_1970(this, 1)),
    Method::new("Year", &[], |this, _, _| Ok(Value::Int(instant(this)?.civil().0))),
    Method::new("Month", &[], |this, _, _| Ok(Value::object(Scalar::Month(civil(this)?.month())))),
    Method::new("Weekday", &[], |this, _, _| {
        Ok(Value::object(Scalar::Weekday(civil(this)?.weekday().to_sunday_zero_offset())))
    }),
    Method::new("Day", &[], |this, _, _| Ok(Value::Int(civil(this)?.day().into()))),
    Method::new("YearDay", &[], |this, _, _| Ok(Value::Int(civil(this)?.day_of_year().into()))),
    Method::new("Hour", &[], |this, _, _| Ok(Value::Int(civil(this)?.hour().into()))),
    Method::new("Minute", &[], |this, _, _| Ok(Value::Int(civil(this)?.minute().into()))),
    Method::new("Second", &[], |this, _, _| Ok(Value::Int(civil(this)?.second().into()))),
    Method::new("Nanosecond", &[], |this, _, _| Ok(Value::Int(instant(this)?.nanos.into()))),
    Method::new("UTC", &[], |this, _, _| Ok(Value::object(instant(this)?.in_zone(Zone::utc())))),
    Method::new("Local", &[], |this, _, _| Ok(Value::object(instant(this)?.in_zone(Zone::utc())))),
    Method::new("Location", &[], |this, _, _| Ok(Value::object(instant(this)?.zone.clone()))),
    Method::new("In", &[Named("*time.Location")], |this, args, _| {
        Ok(Value::object(
            instant(this)?
                .in_zone(args.any(0).downcast::<Zone>().ok_or("expected a zone")?.clone()),
        ))
    }),
    // A time value only ever has a fixed offset.
    Method::new("IsDST", &[], |_, _, _| Ok(false.into())),
    Method::new("IsZero", &[], |this, _, _| Ok((since_year_one(instant(this)?) == 0).into())),
    Method::new("Before", &[TIME], |this, args, _| Ok((difference(this, args.any(0))? < 0).into())),
    Method::new("After", &[TIME], |this, args, _| Ok((difference(this, args.any(0))? > 0).into())),
    Method::new("Equal", &[TIME], |this, args, _| Ok((difference(this, args.any(0))? == 0).into())),
    Method::new("Compare", &[TIME], |this, args, _| {
        Ok(Value::Int(difference(this, args.any(0))?.signum()))
    }),
    Method::new("Sub", &[TIME], |this, args, _| {
        Ok(Value::object(Scalar::Duration(difference(this, args.any(0))?)))
    }),
    Method::new("Add", &[DURATION], |this, args, _| {
        Ok(Value::object(instant(this)?.plus(nanos(args.any(0)))))
    }),
    Method::new("AddDate", &[Int, Int, Int], |this, args, _| {
        Ok(Value::object(instant(this)?.plus_date(args.int(0), args.int(1), args.int(2))))
    }),
    Method::new("Truncate", &[DURATION], |this, args, _| align(this, nanos(args.any(0)), false)),
    Method::new("Round", &[DURATION], |this, args, _| align(this, nanos(args.any(0)), true)),
];

static DURATION_METHODS: &[Method] = &[
    STRING,
    Method::new("Hours", &[], |this, _, _| Ok(in_units(this, HOUR))),
    Method::new("Minutes", &[], |this, _, _| Ok(in_units(this, MINUTE))),
    Method::new("Seconds", &[], |this, _, _| Ok(in_units(this, SECOND))),
    Method::new("Milliseconds", &[], |this, _, _| Ok(Value::Int64(nanos(this) / 1_000_000))),
    Method::new("Microseconds", &[], |this, _, _| Ok(Value::Int64(nanos(this) / 1_000))),
    Method::new("Nanoseconds", &[], |this, _, _| Ok(Value::Int64(nanos(this)))),
    Method::new("Abs", &[], |this, _, _| {
        Ok(Value::object(Scalar::Duration(nanos(this).saturating_abs())))
    }),
    Method::new("Round", &[DURATION], |this, args, _| {
        Ok(Value::object(Scalar::Duration(duration::round(nanos(this), nanos(args.any(0))))))
    }),
    Method::new("Truncate", &[DURATION], |this, args, _| {
        Ok(Value::object(Scalar::Duration(nanos(this) - nanos(this) % nanos(args.any(0)).max(1))))
    }),
];

pub fn instant(value: &Value) -> Result<&Instant> {
    value.downcast().ok_or_else(|| "expected a time".into())
}

fn civil(value: &Value) -> Result<DateTime> {
    Ok(instant(value)?.civil().1)
}

fn since_1970(value: &Value, unit: i128) -> Result<Value> {
    Ok(Value::Int64(instant(value)?.total_nanos().div_euclid(unit) as i64))
}

fn since_year_one(time: &Instant) -> i128 {
    time.total_nanos() - Instant::from_unix(Instant::ZERO_SECONDS).total_nanos()
}

fn difference(later: &Value, earlier: &Value) -> Result<i64> {
    Ok(instant(later)?.since(instant(earlier)?))
}

/// Moves a time to a multiple of `unit`, counted from the year 1.
fn align(value: &Value, unit: i64, to_nearest: bool) -> Result<Value> {
    let (time, unit) = (instant(value)?, unit.max(1));
    let over = since_year_one(time).rem_euclid(unit.into()) as i64;
    let shift = if to_nearest && over >= unit - over { unit - over } else { -over };
    Ok(Value::object(Instant { elapsed: None, ..time.plus(shift) }))
}

/// A duration, or the constant that was given for one.
fn nanos(value: &Value) -> i64 {
    match (value, value.downcast()) {
        (Value::Int64(nanos), _) | (_, Some(Scalar::Duration(nanos))) => *nanos,
        _ => 0,
    }
}

fn in_units(duration: &Value, unit: u64) -> Value {
    let (nanos, unit) = (nanos(duration), unit.cast_signed());
    Value::Float((nanos / unit) as f64 + (nanos % unit) as f64 / unit as f64)
}

impl Object for Instant {
    fn type_name(&self) -> &'static str {
        "time.Time"
    }

    fn methods(&self) -> &'static [Method] {
        TIME_METHODS
    }

    fn string(&self) -> Option<Str> {
        let mut text = layout::format(self, b"2006-01-02 15:04:05.999999999 -0700 MST");
        if let Some(elapsed) = self.elapsed {
            let sign = if elapsed < 0 { '-' } else { '+' };
            let (seconds, nanos) = (elapsed / NANOS_PER_SECOND, elapsed % NANOS_PER_SECOND);
            text.extend(format!(" m={sign}{}.{:09}", seconds.abs(), nanos.abs()).bytes());
        }
        Some(text.into())
    }

    fn marshal(&self) -> Option<Value> {
        // Go refuses to encode what RFC 3339 cannot spell, as it refuses NaN.
        if !(0..=9999).contains(&self.civil().0) || self.zone.offset.abs() >= 24 * 3600 {
            return Some(f64::NAN.into());
        }
        Some(layout::format(self, b"2006-01-02T15:04:05.999999999Z07:00").into())
    }
}

impl Object for Zone {
    fn type_name(&self) -> &'static str {
        "*time.Location"
    }

    fn methods(&self) -> &'static [Method] {
        &[STRING]
    }

    fn string(&self) -> Option<Str> {
        Some(self.name.as_str().into())
    }
}

/// The named integer types of Go's `time` package.
#[derive(Debug)]
enum Scalar {
    Duration(i64),
    /// January is 1.
    Month(i8),
    /// Sunday is 0.
    Weekday(i8),
}

impl Object for Scalar {
    fn type_name(&self) -> &'static str {
        match self {
            Self::Duration(_) => "time.Duration",
            Self::Month(_) => "time.Month",
            Self::Weekday(_) => "time.Weekday",
        }
    }

    fn methods(&self) -> &'static [Method] {
        if matches!(self, Self::Duration(_)) { DURATION_METHODS } else { &[STRING] }
    }

    fn string(&self) -> Option<Str> {
        Some(match *self {
            Self::Duration(nanos) => duration::format(nanos).into(),
            Self::Month(number) => MONTHS[number as usize - 1].into(),
            Self::Weekday(number) => WEEKDAYS[number as usize].into(),
        })
    }

    fn underlying(&self) -> Option<Value> {
        Some(match *self {
            Self::Duration(nanos) => Value::Int64(nanos),
            Self::Month(number) | Self::Weekday(number) => Value::Int(number.into()),
        })
    }
}
