//! Go's `fmt`, with every verb and flag. As in Go, a faulty format is not an error: it prints as `%!d(string=a)`.
//!
//! Only budgets make these functions fail. Where Go prints a memory address, a fixed one stands in.

mod directive;
mod operands;
mod printer;
mod scalar;
mod spec;

use directive::Format;
use operands::Operands;
use printer::Printer;
use spec::Spec;

use crate::{Kind, Meter, Result, Str, Value, strconv};

/// Appends `value` as `%v` does.
#[inline]
pub fn write(out: &mut Vec<u8>, value: &Value, meter: &Meter) -> Result<()> {
    match value {
        Value::Str(text) => {
            meter.reserve(out.len() + text.len())?;
            out.extend_from_slice(text);
        }
        Value::Int(number) | Value::Int64(number) => strconv::format_int(out, *number),
        Value::Float(number) => strconv::format_float(out, *number, b'g', None),
        Value::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        _ => Printer { out, meter }.argument(value, Spec::PLAIN)?,
    }
    Ok(())
}

/// Appends `value` as a template's action does: nil is `<no value>`, and a pointer is followed.
#[inline]
pub(crate) fn write_action(out: &mut Vec<u8>, value: &Value, meter: &Meter) -> Result<()> {
    match value {
        Value::Nil => out.extend_from_slice(b"<no value>"),
        Value::Object(object) if object.kind() == Kind::Pointer && object.string().is_none() => {
            Printer { out, meter }.structure(&***object, Spec::PLAIN, 0)?;
        }
        _ => write(out, value, meter)?,
    }
    Ok(())
}

/// `value` as `%v` prints it.
pub fn to_str(value: &Value, meter: &Meter) -> Result<Str> {
    sprint(std::slice::from_ref(value), meter)
}

/// `fmt.Sprint`. Strings join their neighbours directly, and other values are set apart by a space.
pub fn sprint(values: &[Value], meter: &Meter) -> Result<Str> {
    if let [Value::Str(text)] = values {
        return Ok(text.clone());
    }
    let mut out = Vec::new();
    for (index, value) in values.iter().enumerate() {
        if index > 0 && value.kind() != Kind::String && values[index - 1].kind() != Kind::String {
            out.push(b' ');
        }
        write(&mut out, value, meter)?;
    }
    Ok(out.into())
}

/// `fmt.Sprintln`.
pub fn sprintln(values: &[Value], meter: &Meter) -> Result<Str> {
    let mut out = Vec::new();
    for value in values {
        write(&mut out, value, meter)?;
        out.push(b' ');
    }
    out.pop();
    out.push(b'\n');
    Ok(out.into())
}

/// `fmt.Sprintf`.
pub fn sprintf(format: &[u8], values: &[Value], meter: &Meter) -> Result<Str> {
    let mut out = Vec::with_capacity(format.len() + 48);
    let (mut format, mut operands) = (Format::new(format), Operands::new(values));
    loop {
        meter.work(1)?;
        meter.reserve(out.len())?;
        out.extend_from_slice(format.text());
        let Some(directive) = format.directive() else { break };
        let Some((spec, value)) = operands.bind(&directive, &mut out) else { continue };
        if matches!(value, Value::Str(_))
            && (spec == Spec::PLAIN || spec == Spec { verb: 's', ..Spec::PLAIN })
        {
            write(&mut out, value, meter)?;
        } else {
            Printer { out: &mut out, meter }.argument(value, spec)?;
        }
    }
    let unused = operands.unused();
    for (index, value) in unused.iter().enumerate() {
        out.extend_from_slice(if index == 0 { b"%!(EXTRA " } else { b", " });
        Printer { out: &mut out, meter }.typed(value, Spec::PLAIN, 0)?;
    }
    if !unused.is_empty() {
        out.push(b')');
    }
    Ok(out.into())
}
