//! Cutting, joining, padding and searching text. Positions and lengths are in bytes.

use std::collections::BTreeSet;

use gotemplate::Param::{Any, Int, String as Text};
use gotemplate::{
    Args, Call, Function, List, Map, MapType, Meter, Result, Str, Value, fmt, strconv,
};
use memchr::memmem;

use super::characters::{characters, chars, last_character};
use super::convert::{Buffer, to_str, to_strings};

pub static FUNCTIONS: &[Function] = &[
    Function::new("nindent", &[Int, Text], |call, args| indent(call.meter, b"\n", args)),
    Function::new("indent", &[Int, Text], |call, args| indent(call.meter, b"", args)),
    Function::variadic("quote", &[], Any, |call, args| {
        spaced(call.meter, &args, |out, value| {
            let text = to_str(value, call.meter)?;
            call.meter.reserve(out.len() + 4 * text.len())?;
            out.reserve(text.len() + 2);
            strconv::quote(out, &text);
            Ok(())
        })
    }),
    Function::variadic("squote", &[], Any, |call, args| {
        spaced(call.meter, &args, |out, value| {
            out.push(b'\'');
            fmt::write(out, value, call.meter).map(|()| out.push(b'\''))
        })
    }),
    Function::variadic("cat", &[], Any, |call, args| {
        spaced(call.meter, &args, |out, value| fmt::write(out, value, call.meter))
    }),
    Function::new("toString", &[Any], |call, args| Ok(to_str(args.any(0), call.meter)?.into())),
    Function::new(
        "toStrings",
        &[Any],
        |call, args| Ok(to_strings(args.any(0), call.meter)?.into()),
    ),
    Function::new("trunc", &[Int, Text], |_, args| {
        let (size, text) = (args.int(0).unsigned_abs() as usize, args.str(1));
        Ok(if args.int(0) < 0 {
            text.slice(text.len().saturating_sub(size)..)
        } else {
            text.slice(..size)
        }
        .into())
    }),
    Function::new("substr", &[Int, Int, Text], substring),
    Function::new("trim", &[Text], |_, args| Ok(trim(args.str(0), char::is_whitespace))),
    Function::new("trimAll", &[Text, Text], |call, args| {
        call.meter.work(args.str(0).len())?;
        let mut unwanted = BTreeSet::new();
        unwanted.extend(chars(args.str(0)));
        Ok(trim(args.str(1), |c| unwanted.contains(&c)))
    }),
    Function::new("trimPrefix", &[Text, Text], |_, args| {
        let text = args.str(1);
        Ok(text.share(text.strip_prefix(args.str(0).as_bytes()).unwrap_or(text)).into())
    }),
    Function::new("trimSuffix", &[Text, Text], |_, args| {
        let text = args.str(1);
        Ok(text.share(text.strip_suffix(args.str(0).as_bytes()).unwrap_or(text)).into())
    }),
    Function::new("contains", &[Text, Text], |_, args| {
        Ok(memmem::find(args.str(1), args.str(0)).is_some().into())
    }),
    Function::new("hasPrefix", &[Text, Text], |_, args| {
        Ok(args.str(1).starts_with(args.str(0)).into())
    }),
    Function::new("hasSuffix", &[Text, Text], |_, args| {
        Ok(args.str(1).ends_with(args.str(0)).into())
    }),
    Function::new("replace", &[Text, Text, Text], replace),
    Function::new("repeat", &[Int, Text], |call, args| {
        let count = count(args.int(0))?;
        call.meter.reserve(args.str(1).len().saturating_mul(count))?;
        Ok(args.str(1).repeat(count).into())
    }),
    Function::new("join", &[Text, Any], |call, args| {
        let mut out = Buffer::new(call.meter, 0)?;
        for (index, item) in
            to_strings(args.any(1), call.meter)?.iter().filter_map(Value::as_str).enumerate()
        {
            out.push(if index > 0 { args.str(0) } else { b"" })?;
            out.push(item)?;
        }
        out.finish()
    }),
    Function::new("splitList", &[Text, Text], |call, args| {
        Ok(List::strings(split(call.meter, args.str(1), args.str(0), usize::MAX)?).into())
    }),
    Function::new("split", &[Text, Text], |call, args| {
        numbered(call.meter, split(call.meter, args.str(1), args.str(0), usize::MAX)?)
    }),
    Function::new("splitn", &[Text, Int, Text], |call, args| {
        numbered(call.meter, split(call.meter, args.str(2), args.str(0), limit(args.int(1)))?)
    }),
    Function::new("abbrev", &[Int, Text], |_, args| Ok(abbreviate(args.str(1), 0, args.int(0)))),
    Function::new("abbrevboth", &[Int, Int, Text], |_, args| {
        Ok(abbreviate(args.str(2), args.int(0), args.int(1)))
    }),
    Function::new("wrap", &[Int, Text], |call, args| {
        wrap(call.meter, args.str(1), args.int(0), b"\n", false)
    }),
    Function::new("wrapWith", &[Int, Text, Text], |call, args| {
        let line_break = if args.str(1).is_empty() { b"\n" } else { args.str(1).as_bytes() };
        wrap(call.meter, args.str(2), args.int(0), line_break, true)
    }),
    Function::new("plural", &[Text, Text, Int], |_, args| {
        Ok(args.str((args.int(2) != 1).into()).into())
    }),
    Function::new("hello", &[], |_, _| Ok("Hello!".into())),
];

/// A count that may not be negative.
pub fn count(number: i64) -> Result<usize> {
    usize::try_from(number).map_err(|_| format!("the count {number} is negative").into())
}

/// A limit, where a negative number means none.
pub fn limit(number: i64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}

fn indent(meter: &Meter, prefix: &[u8], args: Args) -> Result<Value> {
    let (width, text) = (count(args.int(0))?, args.str(1).as_bytes());
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let length = width.saturating_mul(lines).saturating_add(prefix.len() + text.len());
    meter.reserve(length)?;
    meter.work(lines / 4)?;
    let mut out = Vec::with_capacity(length);
    out.extend_from_slice(prefix);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|at| at + 1).chain([text.len()]) {
        out.resize(out.len() + width, b' ');
        out.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(out.into())
}

/// Writes the values that are not nil, with a space between them.
fn spaced(
    meter: &Meter,
    values: &[Value],
    write: impl Fn(&mut Vec<u8>, &Value) -> Result<()>,
) -> Result<Value> {
    let mut out = Vec::new();
    for (index, value) in values.iter().filter(|value| !value.is_nil()).enumerate() {
        if index > 0 {
            meter.reserve(out.len())?;
            out.push(b' ');
        }
        write(&mut out, value)?;
    }
    Ok(out.into())
}

fn substring(_: &mut Call, args: Args) -> Result<Value> {
    let (start, end, text) = (args.int(0), args.int(1), args.str(2));
    let part = match usize::try_from(start) {
        Ok(start) => text.get(start..limit(end).min(text.len())),
        Err(_) => text.get(..limit(end)),
    };
    let part =
        part.ok_or_else(|| format!("cannot take {start} to {end} of {} bytes", text.len()))?;
    Ok(text.share(part).into())
}

fn trim(text: &Str, unwanted: impl Fn(char) -> bool) -> Value {
    let leading: usize =
        characters(text).take_while(|&(c, _)| unwanted(c)).map(|(_, bytes)| bytes.len()).sum();
    let mut rest = &text[leading..];
    while let Some((_, bytes)) = last_character(rest).filter(|&(c, _)| unwanted(c)) {
        rest = &rest[..rest.len() - bytes.len()];
    }
    text.share(rest).into()
}

fn replace(call: &mut Call, args: Args) -> Result<Value> {
    let (old, new, text) = (args.str(0).as_bytes(), args.str(1), args.str(2));
    let Some(first) = memmem::find(text, old) else { return Ok(text.into()) };
    let mut out = Buffer::new(call.meter, text.len())?;
    out.push(&text[..first])?;
    out.push(new)?;
    let rest = &text[first + old.len()..];
    let mut start = 0;
    for at in occurrences(rest, old) {
        call.meter.work(1)?;
        out.push(&rest[start..at])?;
        out.push(new)?;
        start = at + old.len();
    }
    out.push(&rest[start..])?;
    out.finish()
}

/// Where `needle` starts in `text`, without overlaps. The empty needle is found after every character.
fn occurrences<'a>(text: &'a [u8], needle: &'a [u8]) -> Box<dyn Iterator<Item = usize> + 'a> {
    match needle {
        [] => Box::new(characters(text).scan(0, |end, (_, bytes)| {
            *end += bytes.len();
            Some(*end)
        })),
        [byte] => Box::new(memchr::memchr_iter(*byte, text)),
        _ => Box::new(memmem::find_iter(text, needle)),
    }
}

fn split(meter: &Meter, text: &Str, separator: &[u8], most: usize) -> Result<Vec<Str>> {
    let mut parts = Vec::new();
    if most == 0 || (text.is_empty() && separator.is_empty()) {
        return Ok(parts);
    }
    let mut start = 0;
    for at in occurrences(text, separator).take(most - 1).filter(|&at| at < text.len()) {
        meter.work(1)?;
        meter.reserve_values(2 * parts.len())?;
        parts.push(text.slice(start..at));
        start = at + separator.len();
    }
    parts.push(text.slice(start..));
    Ok(parts)
}

/// The parts under the keys `_0`, `_1` and so on.
fn numbered(meter: &Meter, parts: Vec<Str>) -> Result<Value> {
    meter.reserve_values(5 * parts.len())?;
    meter.work(8 * parts.len())?;
    let map: Map = parts
        .into_iter()
        .enumerate()
        .map(|(index, part)| (format!("_{index}"), part.into()))
        .collect();
    Ok(map.with_type(MapType::STRINGS).into())
}

/// Shortens `text` to `width` bytes with dots, keeping the part from `offset` on in view.
fn abbreviate(text: &Str, offset: i64, width: i64) -> Value {
    const DOTS: &[u8] = b"...";
    let narrowest = if offset > 0 { 7 } else { 4 };
    if width < narrowest || text.len() <= limit(width) {
        return text.into();
    }
    let room = limit(width) - DOTS.len();
    let last_start = text.len() - room;
    match usize::try_from(offset).unwrap_or(0).min(last_start) {
        ..=4 => [&text[..room], DOTS].concat(),
        start if start == last_start => [DOTS, &text[start..]].concat(),
        start => [DOTS, &text[start..start + room - DOTS.len()], DOTS].concat(),
    }
    .into()
}

/// Breaks lines at the last space that fits. Line feeds in the text are ordinary bytes.
fn wrap(
    meter: &Meter,
    text: &[u8],
    width: i64,
    line_break: &[u8],
    cut_words: bool,
) -> Result<Value> {
    let width = limit(width.max(1));
    let mut out = Buffer::new(meter, text.len())?;
    let mut rest = text;
    while rest.len() > width {
        meter.work(1)?;
        if let Some(after) = rest.strip_prefix(b" ") {
            rest = after;
            continue;
        }
        let space = memchr::memrchr(b' ', &rest[..=width]);
        let (end, next) =
            match space.or_else(|| if cut_words { None } else { memchr::memchr(b' ', rest) }) {
                Some(space) => (space, space + 1),
                None if cut_words => (width, width),
                None => break,
            };
        out.push(&rest[..end])?;
        out.push(line_break)?;
        rest = &rest[next..];
    }
    out.push(rest)?;
    out.finish()
}
