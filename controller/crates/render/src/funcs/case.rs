//! Letter case, and names such as `snake_case` and `CamelCase`.

use gotemplate::Param::String as Text;
use gotemplate::unicode::{self, is_lower, is_title, is_upper, to_lower, to_title, to_upper};
use gotemplate::{Args, Call, Function, Meter, Result, Value};

use super::characters::{characters, chars};
use super::convert::Buffer;

pub static FUNCTIONS: &[Function] = &[
    Function::new("upper", &[Text], |call, args| match args.str(0) {
        text if text.is_ascii() => Ok(text.to_ascii_uppercase().into()),
        text => collect(call.meter, chars(text).map(to_upper)),
    }),
    Function::new("lower", &[Text], |call, args| match args.str(0) {
        text if text.is_ascii() => Ok(text.to_ascii_lowercase().into()),
        text => collect(call.meter, chars(text).map(to_lower)),
    }),
    Function::new("title", &[Text], |call, args| {
        let ends_word =
            |c: char| c.is_whitespace() || (c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
        let titled = with_previous(chars(args.str(0)))
            .map(|(before, c)| if ends_word(before) { to_title(c) } else { c });
        collect(call.meter, titled)
    }),
    Function::new("untitle", &[Text], |call, args| {
        let lowered = with_previous(chars(args.str(0)))
            .map(|(before, c)| if before.is_whitespace() { to_lower(c) } else { c });
        collect(call.meter, lowered)
    }),
    Function::new("swapcase", &[Text], |call, args| {
        let swap = |(before, c): (char, char)| match c {
            _ if is_upper(c) || is_title(c) => to_lower(c),
            _ if is_lower(c) && before.is_whitespace() => to_title(c),
            _ if is_lower(c) => to_upper(c),
            _ => c,
        };
        collect(call.meter, with_previous(chars(args.str(0))).map(swap))
    }),
    // These two take each byte for a Latin-1 character, and so garble other text.
    Function::new("nospace", &[Text], |call, args| {
        let latin = || args.str(0).iter().copied().map(char::from);
        if !latin().any(char::is_whitespace) {
            return Ok(args.str(0).into());
        }
        collect(call.meter, latin().filter(|c| !c.is_whitespace()))
    }),
    Function::new("initials", &[Text], |call, args| {
        let words = args.str(0).split(|&byte| char::from(byte).is_whitespace());
        collect(call.meter, words.filter_map(|word| word.first().copied().map(char::from)))
    }),
    Function::new("camelcase", &[Text], camel_case),
    Function::new("snakecase", &[Text], |call, args| separate_words(call.meter, args.str(0), '_')),
    Function::new("kebabcase", &[Text], |call, args| separate_words(call.meter, args.str(0), '-')),
];

fn collect(meter: &Meter, mut chars: impl Iterator<Item = char>) -> Result<Value> {
    let mut out = Buffer::new(meter, 0)?;
    chars.try_for_each(|c| out.push_char(c))?;
    out.finish()
}

/// Pairs each character with the one before it, the first with a space.
fn with_previous(chars: impl Iterator<Item = char>) -> impl Iterator<Item = (char, char)> {
    chars.scan(' ', |before, c| Some((std::mem::replace(before, c), c)))
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// Drops the connector before each word but the first, and keeps only the first capital of a word's opening run.
fn camel_case(call: &mut Call, args: Args) -> Result<Value> {
    let mut out = Buffer::new(call.meter, 0)?;
    let mut rest = with_previous(chars(args.str(0))).peekable();
    let (mut in_name, mut shouting) = (false, false);
    while let Some((before, c)) = rest.next() {
        if is_connector(c) {
            let copies = match rest.peek() {
                Some(&(_, next)) if in_name && !is_connector(next) => 0,
                // Sprig doubles the last character of a text that has only connectors.
                None if !in_name => 2,
                _ => 1,
            };
            (0..copies).try_for_each(|_| out.push_char(c))?;
        } else if is_connector(before) {
            (in_name, shouting) = (true, is_upper(c));
            out.push_char(to_upper(c))?;
        } else {
            shouting &= is_upper(c);
            out.push_char(if shouting { to_lower(c) } else { c })?;
        }
    }
    out.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Connector,
    Punctuation,
    Capital,
    Letter,
    Number,
    Other,
}

impl Class {
    fn of(c: char) -> Self {
        let ideograph = matches!(c, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
        match c {
            _ if is_connector(c) => Self::Connector,
            _ if unicode::is_punctuation(c) => Self::Punctuation,
            _ if is_upper(c) => Self::Capital,
            _ if unicode::is_letter(c) && !ideograph => Self::Letter,
            _ if unicode::is_number(c) => Self::Number,
            _ => Self::Other,
        }
    }
}

/// Splits `text` into words, each with the class of its first character. `HTTPServer` is two words.
fn words(text: &[u8]) -> Vec<(Class, &[u8])> {
    // Bytes that are not UTF-8 go with the next character, or at the end with the last.
    let mut units = Vec::new();
    let (mut start, mut end) = (0, 0);
    for (c, bytes) in characters(text) {
        end += bytes.len();
        if c != char::REPLACEMENT_CHARACTER {
            units.push((c, Class::of(c), std::mem::replace(&mut start, end)));
        }
    }
    let mut starts: Vec<(Class, usize)> = Vec::new();
    for (index, &(c, class, start)) in units.iter().enumerate() {
        let class_at = |index: usize| units.get(index).map(|&(_, class, _)| class);
        let continues = match (starts.last().map(|&(word, _)| word), class) {
            (Some(Class::Punctuation), _) => unicode::is_punctuation(c),
            (Some(Class::Capital), Class::Capital) => {
                class_at(index - 1) == Some(Class::Capital)
                    && class_at(index + 1) != Some(Class::Letter)
            }
            (Some(Class::Capital), Class::Letter) => true,
            (word, _) => word == Some(class),
        };
        if !continues {
            starts.push((class, start));
        }
    }
    if starts.is_empty() {
        return vec![(Class::Other, text)];
    }
    let ends = starts.iter().skip(1).map(|&(_, start)| start).chain([text.len()]);
    starts.iter().zip(ends).map(|(&(class, start), end)| (class, &text[start..end])).collect()
}

/// Lowers `text` and puts `connector` between its words. A number stays with the letters after it (`http_2xx`) or,
/// if there are none, with the word before it (`http2_server`).
fn separate_words(meter: &Meter, text: &[u8], connector: char) -> Result<Value> {
    meter.reserve(text.len().saturating_mul(64))?;
    meter.work(text.len())?;
    let words = words(text);
    let mut out = Buffer::new(meter, text.len())?;
    let (mut after_word, mut after_number) = (false, false);
    for (index, &(class, word)) in words.iter().enumerate() {
        let stands_apart = match class {
            Class::Connector | Class::Punctuation => false,
            Class::Capital | Class::Other => true,
            Class::Letter => !after_number,
            Class::Number => {
                !after_number && matches!(words.get(index + 1), Some((Class::Letter, _)))
            }
        };
        if after_word && stands_apart {
            out.push_char(connector)?;
        }
        if matches!(class, Class::Capital | Class::Connector) {
            let lower = |c| if is_upper(c) { to_lower(c) } else { c };
            chars(word).try_for_each(|c| {
                out.push_char(if is_connector(c) { connector } else { lower(c) })
            })?;
        } else {
            out.push(word)?;
        }
        after_word = !matches!(class, Class::Connector | Class::Punctuation);
        after_number = class == Class::Number || (after_number && class == Class::Letter);
    }
    out.finish()
}
