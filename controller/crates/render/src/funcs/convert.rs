//! The loose conversions that Sprig applies to arguments of any type. What does not convert is zero.

use std::num::IntErrorKind;

use gotemplate::{List, ListType, Meter, Result, Str, Value, fmt, strconv};

pub fn to_int(value: &Value) -> i64 {
    match value {
        Value::Int(number) | Value::Int64(number) => *number,
        Value::Uint8(number) => (*number).into(),
        Value::Uint64(number) => number.cast_signed(),
        // What x86-64 gives for a float that does not fit.
        Value::Float(number) if number.is_nan() || number.abs() >= i64::MAX as f64 => i64::MIN,
        Value::Float(number) => *number as i64,
        Value::Bool(flag) => (*flag).into(),
        Value::Str(text) => strconv::parse_int(without_zero_fraction(text)).unwrap_or(0),
        // Months and weekdays count, durations do not.
        Value::Object(object) => match object.underlying() {
            Some(Value::Int(number)) => number,
            _ => 0,
        },
        _ => 0,
    }
}

fn without_zero_fraction(text: &[u8]) -> &[u8] {
    fn trim_end(text: &[u8], unwanted: u8) -> &[u8] {
        &text[..text.iter().rposition(|&byte| byte != unwanted).map_or(0, |last| last + 1)]
    }
    trim_end(trim_end(text, b'.'), b'0').strip_suffix(b".").unwrap_or(text)
}

pub fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Uint64(number) => *number as f64,
        Value::Str(text) => strconv::parse_float(text).unwrap_or(0.0),
        other => to_int(other) as f64,
    }
}

/// Base 10 only. A number that does not fit gives the nearest that does.
pub fn parse_decimal(text: &Str) -> i64 {
    let text = text.to_text();
    let digits = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let size = match digits.parse::<u64>() {
        _ if digits.starts_with('+') => 0,
        Ok(size) => size,
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => u64::MAX,
        Err(_) => 0,
    };
    if text.starts_with('-') {
        0_i64.saturating_sub_unsigned(size)
    } else {
        0_i64.saturating_add_unsigned(size)
    }
}

/// As printed, except that bytes are taken for text.
#[inline]
pub fn to_str(value: &Value, meter: &Meter) -> Result<Str> {
    match value {
        Value::Str(text) => Ok(text.clone()),
        Value::Bytes(bytes) => Ok(Str::clone(bytes)),
        other => fmt::to_str(other, meter),
    }
}

/// The elements of any slice, bytes included. The caller is charged for one pass over them.
pub fn to_list(value: &Value, meter: &Meter) -> Result<List> {
    let list = match value {
        Value::List(list) => list.clone(),
        Value::Bytes(bytes) => {
            meter.reserve_values(bytes.len())?;
            bytes.iter().copied().map(Value::Uint8).collect()
        }
        other => return Err(format!("expected a list, got {}", other.type_name()).into()),
    };
    meter.work(list.len() / 4)?;
    Ok(list)
}

/// The elements that are not nil, as text. Anything but a slice counts as a list of one.
pub fn to_strings(value: &Value, meter: &Meter) -> Result<List> {
    let list = match value {
        Value::List(_) | Value::Bytes(_) => to_list(value, meter)?,
        other => List::new(vec![other.clone()]),
    };
    if list.ty() == ListType::STRINGS {
        return Ok(list);
    }
    meter.reserve_values(list.len())?;
    let texts = list.iter().filter(|item| !item.is_nil()).map(|item| {
        let text = to_str(item, meter)?;
        meter.work(1 + text.len() / 64)?;
        meter.reserve(0).map(|()| text.into())
    });
    Ok(List::typed(ListType::STRINGS, texts.collect::<Result<_>>()?))
}

/// Text under construction, kept within the memory budget.
pub struct Buffer<'a> {
    bytes: Vec<u8>,
    meter: &'a Meter,
}

impl<'a> Buffer<'a> {
    /// `capacity` is a guess at the final length.
    pub fn new(meter: &'a Meter, capacity: usize) -> Result<Self> {
        meter.reserve(capacity)?;
        Ok(Self { bytes: Vec::with_capacity(capacity), meter })
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let length = self.bytes.len() + bytes.len();
        if length > self.bytes.capacity() {
            self.meter.reserve(length.max(2 * self.bytes.capacity()))?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    pub fn push_char(&mut self, c: char) -> Result<()> {
        self.meter.work(1)?;
        self.push(c.encode_utf8(&mut [0; 4]).as_bytes())
    }

    pub fn finish(self) -> Result<Value> {
        Ok(self.bytes.into())
    }
}
