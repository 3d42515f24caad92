//! What is known of one key, and when it may be loaded again. The time is passed in.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use tokio::time::Instant;

use crate::{Error, ErrorKind};

/// The least time between loads of one key that a miss or a failure causes.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause after a failure. It is short so that a repaired source is noticed soon; callers add their own
/// backoff.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// How new a value that can change must be.
#[derive(Clone, Copy)]
pub(crate) enum Freshness {
    /// Confirmed no longer ago than this.
    Within(Duration),
    /// Confirmed after this moment, as far as the pause between loads allows.
    Since(Instant),
    /// The value must have been confirmed after this moment, whatever the pause, because the earlier value is known to
    /// be useless.
    Newer(Instant),
}

pub(super) type Value = Arc<dyn Any + Send + Sync>;
pub(super) type Flight = Shared<BoxFuture<'static, Result<Value, Error>>>;

pub(super) struct Entry {
    pub held: Option<Held>,
    failure: Option<Failure>,
    pub flight: Option<Flight>,
    pub used: Instant,
}

pub(super) struct Held {
    pub value: Value,
    pub weight: u64,
    pub expires: bool,
    pub confirmed: Instant,
    /// How long after `confirmed` a miss may load it again.
    pub pause: Duration,
}

struct Failure {
    error: Error,
    at: Instant,
    pause: Duration,
}

pub(super) enum Decision {
    Answer(Result<Value, Error>),
    Join(Flight),
    Wait(Duration),
    Load,
}

impl Entry {
    pub fn new(now: Instant) -> Entry {
        Entry { held: None, failure: None, flight: None, used: now }
    }

    /// Takes in the result of the load that began at `started`, and returns the value that it replaces.
    pub fn settle(
        &mut self,
        result: Result<Held, Error>,
        started: Instant,
        now: Instant,
    ) -> Option<Held> {
        self.flight = None;
        self.used = now;
        let previous_pause = self.failure.take().map(|failure| failure.pause);
        match result {
            Ok(held) => self.held.replace(held),
            Err(error) => {
                let pause = pause_after(&error, now - started, previous_pause);
                self.failure = Some(Failure { error, at: now, pause });
                None
            }
        }
    }

    pub fn decide(&self, freshness: Freshness, now: Instant) -> Decision {
        let fresh = |held: &&Held| match freshness {
            _ if !held.expires => true,
            Freshness::Within(age) => now - held.confirmed < age,
            Freshness::Since(asked) | Freshness::Newer(asked) => held.confirmed >= asked,
        };
        if let Some(held) = self.held.as_ref().filter(fresh) {
            return Decision::Answer(Ok(held.value.clone()));
        }
        if let Some(flight) = &self.flight {
            return Decision::Join(flight.clone());
        }
        let (last, at, pause) = match (&self.failure, &self.held, freshness) {
            (Some(failure), ..) => (Err(failure.error.clone()), failure.at, failure.pause),
            (None, Some(held), Freshness::Since(_)) => {
                (Ok(held.value.clone()), held.confirmed, held.pause)
            }
            _ => return Decision::Load,
        };
        let left = pause.saturating_sub(now - at);
        match freshness {
            Freshness::Since(asked) if at >= asked => Decision::Answer(last),
            _ if left.is_zero() => Decision::Load,
            // A short wait spares the user an error for a version published a moment ago.
            Freshness::Since(_) if left <= MIN_PAUSE => Decision::Wait(left),
            _ => Decision::Answer(last),
        }
    }
}

/// The pause after a load that took this long. It keeps repeated loads from taking more than a fifth of the time.
pub(super) fn pause_for(cost: Duration) -> Duration {
    (cost * 4).clamp(MIN_PAUSE, Duration::from_secs(60))
}

/// How long to leave a source alone after `error`, given the pause after the failure before it.
fn pause_after(error: &Error, cost: Duration, previous: Option<Duration>) -> Duration {
    let backoff = previous.map_or(MIN_PAUSE, |previous| (previous * 2).min(MAX_PAUSE));
    let pause = match error.kind() {
        ErrorKind::NotFound => MIN_PAUSE,
        // These faults show only after the whole download, so the pause also grows with what the download cost.
        ErrorKind::Malformed | ErrorKind::TooLarge => backoff.max(pause_for(cost)),
        _ => backoff,
    };
    pause.max(error.retry_after().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn pauses_double_up_to_a_few_seconds_unless_the_server_asks_for_more() {
        let down = ErrorKind::Unavailable.because("down");
        let pauses = std::iter::successors(Some(pause_after(&down, HOUR, None)), |last| {
            Some(pause_after(&down, HOUR, Some(*last)))
        });
        assert_eq!(
            pauses.take(5).map(|pause| pause.as_secs()).collect::<Vec<_>>(),
            [1, 2, 4, 5, 5]
        );
        assert!(pause_after(&down.pausing_for(Some(HOUR)), HOUR, None) > HOUR / 2);
    }

    #[test]
    fn a_miss_loads_again_no_sooner_than_the_pause_allows() {
        let start = Instant::now();
        let step = |pause: u64, asked: u64| {
            let pause = Duration::from_millis(pause);
            let held =
                Held { value: Arc::new(()), weight: 0, expires: true, confirmed: start, pause };
            let asked = start + Duration::from_millis(asked);
            Entry { held: Some(held), failure: None, flight: None, used: start }
                .decide(Freshness::Since(asked), asked)
        };
        assert!(matches!(step(1000, 0), Decision::Answer(Ok(_))));
        assert!(matches!(step(1000, 300), Decision::Wait(left) if left.as_millis() == 700));
        assert!(matches!(step(1000, 1000), Decision::Load));
        assert!(matches!(step(9000, 1000), Decision::Answer(Ok(_))));
    }
}
