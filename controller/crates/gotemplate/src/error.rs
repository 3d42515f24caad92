//! Why a template failed, and where.

use std::fmt;

/// The result of anything that a template can make fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. A function gives only the cause, with `Error::new` or `"text".into()`; the executor adds the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    over_budget: bool,
}

impl Error {
    /// An error with this cause.
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), over_budget: false }))
    }

    #[cold]
    pub(crate) fn over_budget(message: String) -> Self {
        Self(Box::new(Details { message, over_budget: true }))
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether a budget ran out. A function that turns errors into output must pass these on instead.
    pub fn is_over_budget(&self) -> bool {
        self.0.over_budget
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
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
