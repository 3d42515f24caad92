//! How a string is written: bare, in single or double quotes, or as a literal block.

use std::fmt::Write as _;

use gotemplate::scan::run_of;

use super::Dialect;
use super::scalar::{looks_typed, typed};

/// `toYaml` ends a line at the first lone space past this column.
const FOLD_COLUMN: usize = 80;

/// Where a string is to be written.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The indentation of any further lines.
    pub indent: usize,
    pub folds: bool,
    pub dialect: Dialect,
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Characters outside the basic plane, emoji among them, count as unprintable.
fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

pub(super) fn write_string(out: &mut String, text: &str, place: Place) {
    // Most strings are one word.
    if text.starts_with(|c: char| c.is_ascii_alphabetic())
        && run_of(text.as_bytes(), [b'-'..=b'9', b'A'..=b'z']) == text.len()
        && typed(text).is_none()
    {
        return out.push_str(text);
    }
    let simple = text.bytes().all(|b| (b' '..=b'~').contains(&b));
    let tolerated = |c| is_printable(c) || (c == '\t' && place.dialect == Dialect::Pretty);
    let touches = |first: fn(char) -> bool, second: fn(char) -> bool| {
        text.chars().zip(text.chars().skip(1)).any(|(a, b)| first(a) && second(b))
    };
    if !simple && (!text.chars().all(tolerated) || touches(|c| c == ' ', is_break)) {
        double_quoted(out, text, place);
    } else if !simple && text.contains('\n') {
        if text.ends_with(' ') {
            double_quoted(out, text, place)
        } else {
            literal(out, text, place.indent)
        }
    } else if looks_typed(text)
        || !simple && (text.contains('\t') || touches(is_break, |c| c == ' '))
    {
        double_quoted(out, text, place);
    } else if resembles_syntax(text) || !simple && text.contains(is_break) {
        out.push('\'');
        folded(out, &text.replace('\'', "''"), place);
        out.push('\'');
    } else if simple && (!place.folds || !text.contains(' ')) {
        out.push_str(text);
    } else {
        folded(out, text, place);
    }
}

fn resembles_syntax(text: &str) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|first| b" #,[]{}&*!|>'\"%@`".contains(first))
        || matches!(
            bytes,
            [b'?' | b'-']
                | [b'?' | b'-', b' ', ..]
                | [b'-', b'-', b'-', ..]
                | [b'.', b'.', b'.', ..]
        )
        || matches!(bytes, [.., b' ' | b':'])
        || bytes.windows(2).any(|pair| pair == b": " || pair == b" #")
}

pub(super) fn pad(out: &mut String, indent: usize) {
    out.extend(std::iter::repeat_n(' ', indent));
}

fn column(out: &str) -> usize {
    out.chars().rev().take_while(|&c| !is_break(c)).count()
}

/// Writes text that needs no escapes. Only the rare Unicode line separators can be breaks in it.
fn folded(out: &mut String, text: &str, place: Place) {
    let mut column = column(out);
    let mut previous = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let lone_space = c == ' '
            && previous.is_some_and(|p| p != ' ')
            && chars.peek().is_some_and(|&n| n != ' ');
        let folds = place.folds && lone_space && column > FOLD_COLUMN;
        out.push(if folds { '\n' } else { c });
        column += 1;
        if folds || is_break(c) && chars.peek().is_some_and(|&next| !is_break(next)) {
            pad(out, place.indent);
            column = place.indent;
        }
        previous = Some(c);
    }
}

fn double_quoted(out: &mut String, text: &str, place: Place) {
    if text.starts_with('\u{feff}') {
        // Go's writer escapes every character of a text that starts with a byte order mark, and so must we.
        out.push('"');
        text.chars().for_each(|c| escape(out, c));
        return out.push('"');
    }
    out.push('"');
    let mut column = column(out);
    let mut after_space = true;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let start = out.len();
        if c == ' ' && place.folds && !after_space && column > FOLD_COLUMN && chars.peek().is_some()
        {
            out.push('\n');
            pad(out, place.indent);
            // A reader drops the spaces that begin a line, unless the first is escaped.
            out.extend((chars.peek() == Some(&' ')).then_some('\\'));
            column = out.len() - start - 1;
        } else if is_printable(c) && !is_break(c) && c != '"' && c != '\\' {
            out.push(c);
            column += 1;
        } else {
            escape(out, c);
            column += out.len() - start;
        }
        after_space = c == ' ';
    }
    out.push('"');
}

/// The characters that have an escape of one letter.
pub(super) const ESCAPES: [(char, char); 15] = [
    ('\n', 'n'),
    ('"', '"'),
    ('\\', '\\'),
    ('\t', 't'),
    ('\r', 'r'),
    ('\0', '0'),
    ('\x07', 'a'),
    ('\x08', 'b'),
    ('\x0b', 'v'),
    ('\x0c', 'f'),
    ('\x1b', 'e'),
    ('\u{85}', 'N'),
    ('\u{a0}', '_'),
    ('\u{2028}', 'L'),
    ('\u{2029}', 'P'),
];

fn escape(out: &mut String, c: char) {
    // Writing to a String cannot fail.
    let _ = match (ESCAPES.iter().find(|(plain, _)| *plain == c), u32::from(c)) {
        (Some((_, letter)), _) => write!(out, "\\{letter}"),
        (None, code @ ..=0xff) => write!(out, "\\x{code:02X}"),
        (None, code @ ..=0xffff) => write!(out, "\\u{code:04X}"),
        (None, code) => write!(out, "\\U{code:08X}"),
    };
}

fn literal(out: &mut String, text: &str, indent: usize) {
    out.push('|');
    if text.starts_with(|c| c == ' ' || is_break(c)) {
        out.push('2');
    }
    match text.strip_suffix(is_break) {
        None => out.push('-'),
        Some(rest) if rest.is_empty() || rest.ends_with(is_break) => out.push('+'),
        Some(_) => {}
    }
    out.push('\n');
    for line in text.split_inclusive(is_break) {
        if !line.starts_with(is_break) {
            pad(out, indent);
        }
        out.push_str(line);
    }
}
