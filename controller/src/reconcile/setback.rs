//! What follows a failed step: the reason that is reported, and when to try again.

use tokio::time::Instant;

use super::pacing;
use super::report::Obstacle;
use super::worker::Worker;
use crate::error::Error;

pub struct Setback {
    pub obstacle: Obstacle,
    pub remedy: Option<Remedy>,
    pub retry_at: Instant,
    /// What `retry_at` was before any change brought it forward.
    pub backoff_ends: Instant,
}

/// A change in the cluster that would end a setback, and is watched for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// The missing kind is served.
    NewKind,
    /// The object whose fields cannot change is deleted.
    Deletion,
}

impl Worker {
    pub(super) fn awaits(&self, remedy: Remedy) -> bool {
        self.setback.as_ref().is_some_and(|setback| setback.remedy == Some(remedy))
    }

    /// Notes that a step failed, and when to try again.
    pub(super) fn set_back(&mut self, error: &Error) {
        self.records.forget();
        self.plan = None;
        self.inputs.due = Instant::now();
        // A race is lost quietly, unless it keeps being lost.
        if error.is_race() && self.failures < 3 {
            self.failures += 1;
            return;
        }
        let mut delay =
            pacing::retry_delay(error.class().1, self.failures, self.release.resource.interval());
        if let Error::Source(source) = error {
            delay = delay.max(source.retry_after().unwrap_or_default());
        }
        self.failures = self.failures.saturating_add(1);
        let retry_at = pacing::later(delay);
        let remedy = match error {
            Error::UnknownKind(_) => Some(Remedy::NewKind),
            Error::Immutable { .. } => Some(Remedy::Deletion),
            _ => None,
        };
        self.setback = Some(Setback {
            obstacle: self.obstacle(error),
            remedy,
            retry_at,
            backoff_ends: retry_at,
        });
        self.log(error);
    }

    pub(super) fn clear_setback(&mut self) {
        self.setback = None;
        self.failures = 0;
    }

    pub(super) fn obstacle(&self, error: &Error) -> Obstacle {
        Obstacle {
            reason: error.class().0,
            message: self.redact(&error.to_string()),
            stalled: !error.is_transient(),
        }
    }

    pub(super) fn log(&self, error: &Error) {
        if !error.is_race() {
            tracing::warn!(resource = %self.key(), reason = error.class().0, "{}", self.redact(&error.to_string()));
        }
    }
}
