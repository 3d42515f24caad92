//! YAML as Helm reads and writes it: version 1.1, and only what JSON can hold.

mod document;
mod emit;
mod fields;
mod order;
mod parse;
mod quote;
mod scalar;
mod stream;
#[cfg(test)]
mod tests;

use std::time::Duration;

use gotemplate::{Budget, Meter};

pub(crate) use document::{Document, Node, View};
pub(crate) use emit::{Dialect, emit};
pub(crate) use fields::Fields;
pub(crate) use scalar::{Scalar, is_rfc3339};
pub(crate) use stream::documents;

use crate::data::MAX_DEPTH;

/// A text that is not YAML, or has the wrong shape. The message never quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}: {}{}", .0.line, .0.problem, .0.hint)]
pub struct Error(Box<Details>);

/// Boxed, because the parser returns a `Result` from every step.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    /// Counted from 1.
    line: usize,
    problem: String,
    /// The likely cause, where Helm's wording does not give it away.
    hint: &'static str,
    in_go: InGo,
}

/// What Go's message has in place of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum InGo {
    /// The same words after this line number, or after none if it is 0.
    Line(usize),
    /// It quotes the name, which may be a password that starts with `*`. So we hold only where it is.
    UnknownAnchor { before_end: usize, length: usize },
}

impl Error {
    #[cold]
    pub(crate) fn new(line: usize, problem: impl Into<String>) -> Self {
        Self(Box::new(Details { line, problem: problem.into(), hint: "", in_go: InGo::Line(0) }))
    }

    fn hinting(mut self, hint: &'static str) -> Self {
        self.0.hint = hint;
        self
    }

    fn in_go(mut self, in_go: InGo) -> Self {
        self.0.in_go = in_go;
        self
    }

    fn complex_key(line: usize) -> Self {
        Self::new(
            line,
            "a key cannot be a list or a map; text that starts with { or [ needs quotes",
        )
    }

    /// The message that Go's parser gives for `text`, in which this error was found.
    pub(crate) fn as_in_go(&self, text: &[u8]) -> String {
        match self.0.in_go {
            InGo::Line(0) => format!("yaml: {}", self.0.problem),
            InGo::Line(line) => format!("yaml: line {line}: {}", self.0.problem),
            InGo::UnknownAnchor { before_end, length } => {
                let name = text[text.len().saturating_sub(before_end)..].get(..length);
                format!(
                    "yaml: unknown anchor '{}' referenced",
                    name.unwrap_or_default().escape_ascii()
                )
            }
        }
    }

    /// The error as seen from a larger text, in which `before` precedes the part that failed.
    pub(crate) fn after(mut self, before: &[u8]) -> Self {
        self.0.line += line_at_end(before) - 1;
        self
    }
}

/// The number of the line on which this text ends.
pub(crate) fn line_at_end(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count() + 1
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        Error::new(line_at_end(&bytes[..error.valid_up_to()]), "the text is not UTF-8")
    })
}

/// A value as `toYaml` writes it, with no final line feed.
///
/// The few values that `toYaml` cannot write, such as a string with a delete character, are written as
/// `toYamlPretty` would. Only a value nested a thousand deep gives the empty string.
pub fn to_yaml(value: &serde_json::Value) -> String {
    let unlimited =
        Budget { steps: u64::MAX, time: Duration::MAX, bytes: usize::MAX, ..Budget::default() };
    let (value, meter) = (crate::json::serde_to_value(value), Meter::new(unlimited));
    emit(&value, Dialect::Standard, &meter)
        .or_else(|_| emit(&value, Dialect::Pretty, &meter))
        .unwrap_or_default()
}
