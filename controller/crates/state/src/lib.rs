//! The reconciler's decisions, and the state that they are made from.
//!
//! Nothing here can reach a cluster or read the clock: the crate depends on no client, and its `clippy.toml` forbids the
//! clock. A caller passes in what it observed and the time, so every decision is tested with a table of cases.

pub mod backoff;
pub mod conditions;
pub mod deletion;
pub mod hooks;
pub mod inventory;
pub mod next;
pub mod object;
pub mod peers;
pub mod phase;
pub mod records;
pub mod release;
pub mod rendering;
mod reporter;
pub mod risks;
#[cfg(test)]
mod testing;

use std::time::Duration;

use jiff::Timestamp;

pub use self::reporter::Reporter;

/// The moment at which `span` has passed since `start`, or the end of time if that comes first.
pub fn after(start: Timestamp, span: Duration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}
