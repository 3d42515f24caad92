//! Go's string and character literals.

use std::io::Write;

use crate::unicode::{first_rune, is_print};

/// Control characters and the letters that stand for them after a backslash.
const SHORT_ESCAPES: [(u8, u8); 7] =
    [(7, b'a'), (8, b'b'), (9, b't'), (10, b'n'), (11, b'v'), (12, b'f'), (13, b'r')];

/// Appends `text` in double quotes, as `%q` does.
pub fn quote(out: &mut Vec<u8>, text: &[u8]) {
    quote_with(out, text, b'"', false);
}

pub(crate) fn quote_with(out: &mut Vec<u8>, mut text: &[u8], mark: u8, ascii_only: bool) {
    out.reserve(text.len() + 2);
    out.push(mark);
    loop {
        let is_plain =
            |byte: &&u8| matches!(**byte, b' '..=b'~') && **byte != mark && **byte != b'\\';
        let (plain, rest) = text.split_at(text.iter().take_while(is_plain).count());
        out.extend_from_slice(plain);
        let Some((rune, width)) = first_rune(rest) else { break };
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
        let (byte, code) = (rest[0], u32::from(rune));
        let _ = match SHORT_ESCAPES.iter().find(|(control, _)| *control == byte) {
            Some((_, letter)) => out.write_all(&[b'\\', *letter]),
            None if byte == mark || byte == b'\\' => out.write_all(&[b'\\', byte]),
            None if width == 1 => out.write_all(&[b'\\', b'x', hex(byte >> 4), hex(byte & 15)]),
            None if !ascii_only && is_print(rune) => out.write_all(&rest[..width]),
            None if code <= 0xffff => write!(out, "\\u{code:04x}"),
            None => write!(out, "\\U{code:08x}"),
        };
        text = &rest[width..];
    }
    out.push(mark);
}

/// What one character or escape of a literal stands for.
enum Unit {
    Byte(u8),
    Rune(char),
}

fn first_unit(text: &[u8], mark: u8) -> Option<(Unit, usize)> {
    let number = |from: usize, to: usize, radix: u32| {
        text.get(from..to)?
            .iter()
            .try_fold(0u32, |sum, byte| Some(sum * radix + char::from(*byte).to_digit(radix)?))
    };
    Some(match *text {
        [b'\\', b'x', ..] => (Unit::Byte(number(2, 4, 16)? as u8), 4),
        [b'\\', b'0'..=b'7', ..] => (Unit::Byte(u8::try_from(number(1, 4, 8)?).ok()?), 4),
        [b'\\', b'u', ..] => (Unit::Rune(char::from_u32(number(2, 6, 16)?)?), 6),
        [b'\\', b'U', ..] => (Unit::Rune(char::from_u32(number(2, 10, 16)?)?), 10),
        [b'\\', byte, ..] if byte == mark || byte == b'\\' => (Unit::Byte(byte), 2),
        [b'\\', byte, ..] => {
            (Unit::Byte(SHORT_ESCAPES.iter().find(|(_, letter)| *letter == byte)?.0), 2)
        }
        _ => first_rune(text).map(|(rune, width)| (Unit::Rune(rune), width))?,
    })
}

/// The string that the inside of a double-quoted literal stands for.
pub(crate) fn unquote(mut inside: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(inside.len());
    while !inside.is_empty() {
        let (unit, width) = first_unit(inside, b'"')?;
        match unit {
            Unit::Byte(byte) => out.push(byte),
            Unit::Rune(rune) => out.extend_from_slice(rune.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        inside = &inside[width..];
    }
    Some(out)
}

/// The code that the inside of a character literal stands for.
pub(crate) fn unquote_rune(inside: &[u8]) -> Option<u32> {
    match first_unit(inside, b'\'').filter(|(_, width)| *width == inside.len())?.0 {
        Unit::Byte(byte) => Some(byte.into()),
        Unit::Rune(rune) => Some(rune.into()),
    }
}
