//! Helm's release records: what one holds, and how it is kept in a Secret.
//!
//! A record written here can be used by Helm 3 and Helm 4, and whatever they or Flux wrote can be read. Nothing in
//! this crate does I/O or reads the clock.

mod digest;
mod history;
mod hook;
mod record;
mod secret;
mod stored;

pub use history::expired;
pub use hook::{DeletePolicy, Event, Hook, LastRun, Phase};
pub use record::{Info, Record, Status};
pub use secret::{SECRET_TYPE, parse_secret_name, secret_name};

/// Why a record could not be read or written. No message quotes a record's content, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The record does not fit in a Secret, even without the chart's templates and files.
    #[error(
        "the release record takes {size} bytes even without the chart's templates and files, and {limit} fit"
    )]
    TooLarge {
        /// The bytes that it takes.
        size: usize,
        /// The bytes that it may take.
        limit: usize,
    },
    /// The record holds something that could not be read back.
    #[error("the release record cannot be written: {0}")]
    Unwritable(String),
    /// The Secret does not hold a record.
    #[error("the release record cannot be read: {0}")]
    Unreadable(String),
}
