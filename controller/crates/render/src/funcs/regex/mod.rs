//! Regular expressions with Go's syntax and Go's results.

mod classes;
mod cost;
mod pattern;
pub(crate) mod syntax;

use std::rc::Rc;

use gotemplate::Param::{Int, String as Text};
use gotemplate::unicode::{is_digit, is_letter};
use gotemplate::{Args, Call, Error, Function, List, ListType, Result, Str, Value};
pub use pattern::Cache;
use pattern::Pattern;

use super::State;
use super::characters::characters;
use super::convert::Buffer;
use super::strings::limit;

pub static FUNCTIONS: &[Function] = &[
    Function::new("regexMatch", &[Text, Text], |call, args| match try_compile(call, args)? {
        Ok(pattern) => Ok(pattern.search(call.meter, args.str(1))?.is_match().into()),
        Err(syntax::Error::Invalid(_)) => Ok(false.into()),
        Err(error) => Err(Error::new(error)),
    }),
    Function::new("mustRegexMatch", &[Text, Text], |call, args| {
        Ok(compile(call, args)?.search(call.meter, args.str(1))?.is_match().into())
    }),
    Function::new("regexFind", &[Text, Text], |call, args| {
        Ok(find(call, args, 1)?.pop().unwrap_or_default().into())
    }),
    Function::new("regexFindAll", &[Text, Text, Int], |call, args| {
        let found = find(call, args, limit(args.int(2)))?;
        Ok(if found.is_empty() { List::nil(ListType::STRINGS) } else { List::strings(found) }
            .into())
    }),
    Function::new("regexReplaceAll", &[Text, Text, Text], |call, args| {
        let pattern = compile(call, args)?;
        call.meter.reserve(args.str(2).len().saturating_mul(32))?;
        call.meter.work(args.str(2).len() / 16 * pattern.names.len())?;
        replace(call, args.str(1), &pattern, &parse_replacement(args.str(2), &pattern.names))
    }),
    Function::new("regexReplaceAllLiteral", &[Text, Text, Text], |call, args| {
        let pattern = compile(call, args)?;
        replace(call, args.str(1), &pattern, &[Part::Text(args.str(2))])
    }),
    Function::new("regexSplit", &[Text, Text, Int], split),
    Function::new("regexQuoteMeta", &[Text], |call, args| {
        let mut out = Buffer::new(call.meter, args.str(0).len())?;
        for &byte in args.str(0).iter() {
            out.push(&[b'\\', byte][usize::from(!br"\.+*?()|[]{}^$".contains(&byte))..])?;
        }
        out.finish()
    }),
];

/// Compiles the first argument for a search of the second.
fn try_compile(call: &mut Call, args: Args) -> Result<Result<Rc<Pattern>, syntax::Error>> {
    let meter = call.meter;
    call.state::<State>()?.patterns.get(meter, args.str(0), args.str(1))
}

fn compile(call: &mut Call, args: Args) -> Result<Rc<Pattern>> {
    try_compile(call, args)?.map_err(Error::new)
}

fn find(call: &mut Call, args: Args, most: usize) -> Result<Vec<Str>> {
    let (pattern, text) = (compile(call, args)?, args.str(1));
    let mut found = Vec::new();
    for range in pattern.search(call.meter, text)?.matches().take(most) {
        call.meter.reserve_values(2 * found.len())?;
        found.push(text.slice(range?));
    }
    Ok(found)
}

/// An empty match at either end of the text makes no empty part.
fn split(call: &mut Call, args: Args) -> Result<Value> {
    let (pattern, text, most) = (compile(call, args)?, args.str(1), limit(args.int(2)));
    if most == 0 {
        return Ok(List::nil(ListType::STRINGS).into());
    }
    let (mut parts, mut separator) = (Vec::new(), 0..0);
    for range in pattern.search(call.meter, text)?.matches().take(most) {
        if parts.len() == most - 1 {
            break;
        }
        call.meter.reserve_values(2 * parts.len())?;
        let start = std::mem::replace(&mut separator, range?).end;
        if separator.end > 0 {
            parts.push(text.slice(start..separator.start));
        }
    }
    if separator.start < text.len() || (text.is_empty() && !args.str(0).is_empty()) {
        parts.push(text.slice(separator.end..));
    }
    Ok(List::strings(parts).into())
}

/// A piece of a replacement.
enum Part<'a> {
    Text(&'a [u8]),
    /// The first of these groups that took part in the match.
    Group(Vec<usize>),
}

/// Reads `$1`, `${1}`, `$name` and `$$`. A name is as long as can be, so `$1x` is the group named `1x`.
fn parse_replacement<'a>(mut text: &'a [u8], names: &[(String, usize)]) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    while let Some(dollar) = memchr::memchr(b'$', text) {
        let after = &text[dollar + 1..];
        let Some((name, rest)) = reference(after) else {
            parts.push(Part::Text(&text[..=dollar]));
            text = after.strip_prefix(b"$").unwrap_or(after);
            continue;
        };
        let groups = match name.parse::<usize>() {
            Ok(number) if name == number.to_string() => vec![number],
            _ => {
                names.iter().filter(|(known, _)| known == name).map(|&(_, number)| number).collect()
            }
        };
        parts.extend([Part::Text(&text[..dollar]), Part::Group(groups)]);
        text = rest;
    }
    parts.push(Part::Text(text));
    parts
}

/// The name at the start of `text`, bare or in braces, and what follows it.
fn reference(text: &[u8]) -> Option<(&str, &[u8])> {
    let inside = text.strip_prefix(b"{").unwrap_or(text);
    let in_name = |&(c, _): &(char, &[u8])| c == '_' || is_letter(c) || is_digit(c);
    let (name, rest) =
        inside.split_at(characters(inside).take_while(in_name).map(|(_, bytes)| bytes.len()).sum());
    let rest = if text.starts_with(b"{") { rest.strip_prefix(b"}")? } else { rest };
    Some((str::from_utf8(name).ok().filter(|name| !name.is_empty())?, rest))
}

fn replace(call: &Call, text: &Str, pattern: &Pattern, parts: &[Part]) -> Result<Value> {
    let search = pattern.search(call.meter, text)?;
    let matches: Box<dyn Iterator<Item = _>> = match parts {
        [Part::Text(_)] => Box::new(search.matches().map(|range| Ok(vec![Some(range?)]))),
        _ => Box::new(search.groups()),
    };
    let mut out = Buffer::new(call.meter, text.len())?;
    let mut copied = 0;
    for groups in matches {
        let groups = groups?;
        let group = |number: &usize| groups.get(*number)?.clone();
        let whole = group(&0).unwrap_or(copied..copied);
        out.push(&text[copied..whole.start])?;
        copied = whole.end;
        for part in parts {
            call.meter.work(1)?;
            out.push(match part {
                Part::Text(text) => text,
                Part::Group(numbers) => &text[numbers.iter().find_map(group).unwrap_or_default()],
            })?;
        }
    }
    out.push(&text[copied..])?;
    out.finish()
}
