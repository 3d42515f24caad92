//! When to act: after a failure, after a burst of changes, and against another writer.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::error::Retry;

/// The pause after so many failures in a row. `interval` is how often the source is looked at anyway.
pub fn retry_delay(retry: Retry, failures: u32, interval: Duration) -> Duration {
    let (first, longest) = match retry {
        Retry::Soon => (Duration::from_millis(250), Duration::from_secs(10)),
        Retry::Often => (Duration::from_secs(1), Duration::from_secs(15)),
        Retry::Rarely => (Duration::from_secs(5), Duration::from_secs(300)),
        Retry::AfterChange => return interval.max(Duration::from_secs(5)),
    };
    doubled(first, failures).min(longest)
}

fn doubled(first: Duration, times: u32) -> Duration {
    first * (1 << times.min(16))
}

/// The moment at which `after` has passed since `start`.
pub fn deadline(start: Timestamp, after: Duration) -> Instant {
    let passed = Timestamp::now().duration_since(start).try_into().unwrap_or_default();
    later(after.saturating_sub(passed))
}

/// So long from now, or in a year if that is sooner.
pub fn later(after: Duration) -> Instant {
    Instant::now() + after.min(Duration::from_secs(365 * 24 * 3600))
}

/// Changes that come close together, and are acted on together.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    first: Instant,
    last: Instant,
}

impl Burst {
    const QUIET: Duration = Duration::from_secs(1);
    const LONGEST: Duration = Duration::from_secs(5);

    pub fn extend(burst: Option<Self>, now: Instant) -> Self {
        Self { first: burst.map_or(now, |burst| burst.first), last: now }
    }

    pub fn end(self) -> Instant {
        (self.last + Self::QUIET).min(self.first + Self::LONGEST)
    }
}

/// Counts the repairs of one object, to notice another writer that keeps undoing them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fight {
    repairs: u32,
    last: Option<Instant>,
}

impl Fight {
    const FREE_REPAIRS: u32 = 5;
    const FIRST_PAUSE: Duration = Duration::from_secs(30);
    const LONGEST_PAUSE: Duration = Duration::from_secs(600);
    /// So long after a pause has ended, the fight is forgotten.
    const PEACE: Duration = Duration::from_secs(60);

    /// Counts a repair, or says when the next one is allowed.
    pub fn admit(&mut self, now: Instant) -> Result<(), Instant> {
        let pauses = self.repairs.checked_sub(Self::FREE_REPAIRS);
        let pause = pauses.map_or(Duration::ZERO, |pauses| {
            doubled(Self::FIRST_PAUSE, pauses).min(Self::LONGEST_PAUSE)
        });
        let allowed = self.last.map_or(now, |last| last + pause);
        if now < allowed {
            return Err(allowed);
        }
        self.repairs = if now > allowed + Self::PEACE { 1 } else { self.repairs + 1 };
        self.last = Some(now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn retries_slow_down_to_a_limit() {
        let delays = [0, 1, 6, u32::MAX]
            .map(|failures| retry_delay(Retry::Rarely, failures, SECOND).as_secs());
        assert_eq!(delays, [5, 10, 300, 300]);
    }

    #[test]
    fn a_burst_ends_when_quiet_or_long() {
        let start = Instant::now();
        let burst = Burst::extend(None, start);
        assert_eq!(Burst::extend(Some(burst), start + SECOND).end(), start + 2 * SECOND);
        assert_eq!(Burst::extend(Some(burst), start + 9 * SECOND).end(), start + 5 * SECOND);
    }

    #[test]
    fn a_fight_backs_off_and_is_forgotten_in_peace() {
        let (start, mut fight) = (Instant::now(), Fight::default());
        assert!((0..5).all(|_| fight.admit(start).is_ok()));
        assert_eq!(fight.admit(start), Err(start + 30 * SECOND));
        assert_eq!(fight.admit(start + 30 * SECOND), Ok(()));
        assert_eq!(fight.admit(start + 31 * SECOND), Err(start + 90 * SECOND));
        assert!((0..5).all(|_| fight.admit(start + 200 * SECOND).is_ok()));
    }
}
