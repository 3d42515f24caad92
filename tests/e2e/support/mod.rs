//! What end-to-end tests are written with. `use crate::support::*` brings all of it.
//!
//! Helpers panic where a test cannot go on, and point at the test's line. They reach the API server over HTTP, as an
//! administrator; only [`Test::kubectl`] and its like start a program.

mod accounts;
mod exclusive;
mod fixtures;
mod flux;
mod objects;
mod programs;
mod release;
mod test;

use std::time::Duration;

#[allow(unused_imports, reason = "a prelude")]
pub use {
    anyhow::{Context, ensure},
    fixtures::*,
    hrr_testbed::{
        ADMIN, BEHAVIOUR, Call, Chart, Fault, OPERATOR, Operator, Port, Proxy, Repository, Request,
        items,
    },
    programs::{Helm, Ran, named_by},
    release::{Release, condition},
    serde_json::{Value, json},
    test::{HRR, Setup, Test},
};

/// Polls until `attempt` succeeds, and panics with its last error at the deadline.
///
/// The deadline only ends a test that has failed, so it is generous. `HRR_TEST_PATIENCE` sets it, in seconds.
#[track_caller]
pub fn eventually<T>(attempt: impl FnMut() -> anyhow::Result<T>) -> T {
    let seconds =
        std::env::var("HRR_TEST_PATIENCE").map_or(120, |seconds| seconds.parse().unwrap());
    hrr_testbed::wait::until(Duration::from_secs(seconds), attempt).must()
}

/// Asserts that `text` holds every one of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

/// `unwrap`, with the error's causes on one line and no backtrace.
pub trait Must<T> {
    /// The value, or a panic at the caller's line.
    fn must(self) -> T;
}

impl<T> Must<T> for anyhow::Result<T> {
    #[track_caller]
    fn must(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{error:#}"),
        }
    }
}
