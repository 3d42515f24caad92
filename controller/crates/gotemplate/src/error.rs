//! Why a template failed, and where.
//!
//! Values may be secret, so messages name types and keys, not values. For the same reason a syntax error quotes the
//! offending text only when that text is a file's, and not when it was a value.

use std::fmt;

use crate::Limit;

/// The result of anything that a template can make fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Characters of an expression that a message shows.
const MAX_QUOTED: usize = 80;
/// Callers that a message shows at each end of a long chain.
const CHAIN_ENDS: usize = 3;

/// A failure. A function gives only the cause, with `Error::new` or `"text".into()`; the executor adds the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    message: String,
    limit: Option<Limit>,
    syntax: Option<Syntax>,
    expression: String,
    /// Where it failed, then each call that led there.
    places: Vec<Place>,
    /// Whether the error has left the template in which its last place lies. If so, the calling template adds its own
    /// place.
    unwinding: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Syntax {
    line: usize,
    culprit: String,
}

/// A position in a template. Its line is counted only when it is shown, since a runaway recursion has thousands of
/// places.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Place {
    file: crate::Str,
    text_before: crate::Str,
}

fn line_after(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count() + 1
}

fn abridge(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[..text.len().min(16 * MAX_QUOTED)]);
    let mut line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((cut, _)) = line.char_indices().nth(MAX_QUOTED) {
        line.replace_range(cut.., "...");
    }
    line
}

impl Error {
    /// An error with this cause.
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), ..Details::default() }))
    }

    #[cold]
    /// An error for a limit that was reached. It always ends the execution, and never becomes output.
    pub fn over_budget(limit: Limit, message: String) -> Self {
        Self(Box::new(Details { message, limit: Some(limit), ..Details::default() }))
    }

    /// Puts these words before the cause.
    #[must_use]
    pub fn after(mut self, words: impl fmt::Display) -> Self {
        self.0.message.insert_str(0, &words.to_string());
        self
    }

    #[cold]
    pub(crate) fn syntax(problem: &str, culprit: &[u8], source: &[u8], offset: usize) -> Self {
        let syntax =
            Some(Syntax { line: line_after(&source[..offset]), culprit: abridge(culprit) });
        Self(Box::new(Details { message: problem.into(), syntax, ..Details::default() }))
    }

    /// Names the file that failed to parse.
    #[must_use]
    pub fn in_file(mut self, file: &str) -> Self {
        let message = &self.0.message;
        self.0.message = match self.0.syntax.take() {
            Some(Syntax { line, culprit }) if culprit.is_empty() => {
                format!("{file}:{line}: {message}")
            }
            Some(Syntax { line, culprit }) => format!("{file}:{line}: {message} {culprit:?}"),
            None => format!("{file}: {message}"),
        };
        self
    }

    /// Says that the text that failed to parse was a value.
    pub(crate) fn in_value(mut self) -> Self {
        if let Some(Syntax { line, .. }) = self.0.syntax.take() {
            let problem = self.0.message.trim_end_matches(" in");
            self.0.message = format!("line {line} of the text is not a valid template: {problem}");
        }
        self
    }

    /// Records the innermost expression that failed in each template that the failure passes through.
    #[cold]
    pub(crate) fn at(
        mut self,
        file: &crate::Str,
        source: &crate::Str,
        expression: std::ops::Range<usize>,
    ) -> Self {
        if self.0.places.is_empty() {
            self.0.expression = abridge(&source[expression.clone()]);
        } else if !self.0.unwinding {
            return self;
        }
        self.0.unwinding = false;
        self.0
            .places
            .push(Place { file: file.clone(), text_before: source.slice(..expression.start) });
        self
    }

    pub(crate) fn leave_template(mut self) -> Self {
        self.0.unwinding = true;
        self
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether a budget ran out. A function that turns errors into output must pass these on instead.
    pub fn is_over_budget(&self) -> bool {
        self.0.limit.is_some()
    }

    /// Which budget ran out, if one did.
    pub fn limit(&self) -> Option<Limit> {
        self.0.limit
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, line_after(&self.text_before))
    }
}

/// `file:line: at <expression>: cause (from file:line, from file:line)`.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, expression, places, .. } = &*self.0;
        let Some((place, callers)) = places.split_first() else { return f.write_str(message) };
        match expression.as_str() {
            "" => write!(f, "{place}: {message}")?,
            _ => write!(f, "{place}: at <{expression}>: {message}")?,
        }
        let hidden = CHAIN_ENDS..callers.len().saturating_sub(CHAIN_ENDS);
        for (index, caller) in callers.iter().enumerate() {
            if !hidden.contains(&index) {
                write!(f, "{}from {caller}", if index == 0 { " (" } else { ", " })?;
            } else if index == hidden.start {
                write!(f, ", {} more", hidden.len())?;
            }
        }
        f.write_str(if callers.is_empty() { "" } else { ")" })
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}
