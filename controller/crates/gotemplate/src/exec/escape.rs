//! `html`, `js` and `urlquery`.

use std::io::{self, Write};

use crate::unicode::{is_print, runes};
use crate::{Args, Call, Result, Value, fmt};

/// Prints the arguments, then passes each character and its bytes to `escape`.
fn escaped(
    call: &Call<'_>,
    args: Args<'_>,
    escape: fn(&mut Vec<u8>, char, &[u8]) -> io::Result<()>,
) -> Result<Value> {
    let printable =
        |value: &Value| if value.is_nil() { "<no value>".into() } else { value.clone() };
    let text = fmt::sprint(&args.iter().map(printable).collect::<Vec<_>>(), call.meter)?;
    let (mut out, mut at) = (Vec::with_capacity(text.len()), 0);
    for (rune, width) in runes(&text) {
        call.meter.work(1)?;
        call.meter.reserve(out.len())?;
        let _ = escape(&mut out, rune, &text[at..at + width]);
        at += width;
    }
    Ok(out.into())
}

pub(super) fn html(call: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    escaped(call, args, |out, rune, bytes| match rune {
        '\0' => write!(out, "{}", char::REPLACEMENT_CHARACTER),
        '"' | '\'' => write!(out, "&#{};", u32::from(rune)),
        '&' => out.write_all(b"&amp;"),
        '<' => out.write_all(b"&lt;"),
        '>' => out.write_all(b"&gt;"),
        _ => out.write_all(bytes),
    })
}

pub(super) fn js(call: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    escaped(call, args, |out, rune, bytes| match rune {
        '\\' | '\'' | '"' => write!(out, "\\{rune}"),
        _ if "<>&=".contains(rune) || (rune != '\x7f' && !is_print(rune)) => {
            write!(out, "\\u{:04X}", u32::from(rune))
        }
        _ => out.write_all(bytes),
    })
}

pub(super) fn url_query(call: &mut Call<'_>, args: Args<'_>) -> Result<Value> {
    escaped(call, args, |out, rune, bytes| match rune {
        ' ' => out.write_all(b"+"),
        _ if rune.is_ascii_alphanumeric() || "-_.~".contains(rune) => out.write_all(bytes),
        _ => bytes.iter().try_for_each(|byte| write!(out, "%{byte:02X}")),
    })
}
