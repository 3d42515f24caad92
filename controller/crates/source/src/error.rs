//! Why a fetch failed.
//!
//! Messages end up in a resource's status. They never quote a credential, a URL's user or query, or an HTTP
//! response's body, which could be that of a service that the tenant cannot read.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

/// A failed fetch. Everyone who waited for the same download gets a clone.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    retry_at: Option<Instant>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request, the Secret or an option is malformed.
    Invalid,
    /// The address policy or the list of allowed URLs forbids the source.
    Refused,
    /// The server could not be reached, was too slow, or failed.
    Unavailable,
    /// The server wants other credentials.
    Unauthorized,
    /// The chart, version, revision or file does not exist.
    NotFound,
    /// The content is not what its digest says.
    DigestMismatch,
    /// Something passed a size limit.
    TooLarge,
    /// What the server sent is not a usable index, manifest, pack or chart.
    Malformed,
}

impl ErrorKind {
    pub(crate) fn because(self, message: impl Into<Arc<str>>) -> Error {
        Error { kind: self, message: message.into(), retry_at: None }
    }
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What is left of the pause that the server asked for with `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_at?.checked_duration_since(Instant::now())
    }

    pub(crate) fn pausing_for(self, pause: Option<Duration>) -> Error {
        Error { retry_at: pause.map(|pause| Instant::now() + pause), ..self }
    }

    pub(crate) fn within(self, context: impl Display) -> Error {
        Error { message: format!("{context}: {}", self.message).into(), ..self }
    }

    /// Whether the fetch might succeed with a newer index, tag list or list of refs.
    pub(crate) fn may_be_outdated(&self) -> bool {
        matches!(self.kind, ErrorKind::NotFound | ErrorKind::DigestMismatch)
    }

    pub(crate) fn interrupted() -> Error {
        ErrorKind::Unavailable.because("the fetch was interrupted by an internal fault")
    }

    pub(crate) fn temporary_file(cause: std::io::Error) -> Error {
        ErrorKind::Unavailable.because(format!("cannot use the temporary directory: {cause}"))
    }

    pub(crate) fn chart(cause: hrr_render::Error) -> Error {
        ErrorKind::Malformed.because(cause.to_string())
    }
}

/// The last of a chain of errors, which is the one that says what happened.
pub(crate) fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}

/// Text that a server chose, cut to a length that suits a status.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(200).collect()
}

/// How many names a message lists.
pub(crate) const NAMED: usize = 8;

/// The first few of `names`, and how many more there are.
pub(crate) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let listed = hrr_objects::listing::join(names.into_iter().map(excerpt), NAMED, ", ");
    if listed.is_empty() { "none".to_owned() } else { listed }
}
