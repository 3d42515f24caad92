//! When to act: after a failure, after a burst of changes, and against another writer.

use std::time::Duration;

use jiff::Timestamp;

use crate::after;
use crate::conditions::NotReady;

/// How many races in a row are lost without a report or a pause.
const QUIET_RACES: u32 = 3;

/// When a failed step is tried again. A change of anything that the step depends on always counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// In a moment: the fault is likely to pass by itself.
    Soon,
    /// Every few seconds: trying is cheap, and someone may be putting it right.
    Often,
    /// Ever more rarely: trying writes to the cluster.
    Rarely,
    /// Only as often as the source is looked at anyway, as the result would be the same.
    AfterChange,
}

impl Retry {
    /// The pause after so many earlier failures in a row. `interval` is how often the source is looked at.
    pub fn delay(self, failures: u32, interval: Duration) -> Duration {
        let (first, longest) = match self {
            Self::Soon => (Duration::from_millis(250), Duration::from_secs(10)),
            Self::Often => (Duration::from_secs(1), Duration::from_secs(15)),
            Self::Rarely => (Duration::from_secs(5), Duration::from_secs(300)),
            Self::AfterChange => return interval.max(Duration::from_secs(5)),
        };
        doubled(first, failures).min(longest)
    }
}

fn doubled(first: Duration, times: u32) -> Duration {
    first * (1 << times.min(16))
}

/// A change in the cluster that would cure a failure, and is watched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The missing kind is served.
    NewKind,
    /// The object whose fields cannot change is deleted.
    Deletion,
}

/// A step's failure, as far as it decides what follows.
#[derive(Clone, Debug)]
pub struct Failure {
    /// What status says about it.
    pub not_ready: NotReady,
    /// When it is tried again.
    pub retry: Retry,
    /// The shortest pause that the other side asked for.
    pub retry_after: Duration,
    /// Whether somebody else merely wrote first.
    pub is_race: bool,
    /// What would cure it.
    pub remedy: Option<Remedy>,
}

/// The failures of one release's steps, and when to try again.
#[derive(Default)]
pub struct Backoff {
    last: Option<Pause>,
    failures: u32,
}

struct Pause {
    failure: Failure,
    until: Timestamp,
    /// Whether a change has cut it short.
    is_lifted: bool,
}

impl Backoff {
    /// Begins a pause. The first few races in a row cause none, since looking again is all that they need.
    pub fn record_failure(&mut self, failure: Failure, interval: Duration, now: Timestamp) {
        if !failure.is_race || self.failures >= QUIET_RACES {
            let delay = failure.retry.delay(self.failures, interval).max(failure.retry_after);
            self.last = Some(Pause { failure, until: after(now, delay), is_lifted: false });
        }
        self.failures = self.failures.saturating_add(1);
    }

    /// The last failure, until a step has got past it.
    pub fn failure(&self) -> Option<&Failure> {
        self.last.as_ref().map(|pause| &pause.failure)
    }

    /// Whether this change would cure the last failure.
    pub fn awaits(&self, remedy: Remedy) -> bool {
        self.failure().is_some_and(|failure| failure.remedy == Some(remedy))
    }

    /// When the pause ends, if that is after `now`.
    pub fn paused_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.last.as_ref().filter(|pause| !pause.is_lifted && pause.until > now).map(|it| it.until)
    }

    /// Cuts the pause short, because something that the step depends on may have changed.
    pub fn lift(&mut self) {
        self.last.iter_mut().for_each(|pause| pause.is_lifted = true);
    }

    /// Restores a pause that was lifted for a change which turned out to have no effect.
    pub fn restore(&mut self) {
        self.last.iter_mut().for_each(|pause| pause.is_lifted = false);
    }

    /// Stops reporting the last failure. If the next try fails too, its pause is still the longer one.
    pub fn dismiss(&mut self) {
        self.last = None;
    }

    /// Forgets all failures.
    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

/// How long passing faults have kept a revision from going on.
#[derive(Default)]
pub struct Outage(Option<Timestamp>);

impl Outage {
    /// Notes how a try ended. Returns whether it met a passing fault that has not yet lasted for `timeout`.
    pub fn tolerates(&mut self, is_passing_fault: bool, timeout: Duration, now: Timestamp) -> bool {
        self.0 = Some(self.0.unwrap_or(now))
            .filter(|since| is_passing_fault && now < after(*since, timeout));
        self.0.is_some()
    }
}

/// Changes that come close together, and are acted on together.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    first: Timestamp,
    last: Timestamp,
}

impl Burst {
    const QUIET: Duration = Duration::from_secs(1);
    const LONGEST: Duration = Duration::from_secs(5);

    /// Adds a change to a burst, or begins one.
    pub fn extend(burst: Option<Self>, now: Timestamp) -> Self {
        Self { first: burst.map_or(now, |burst| burst.first), last: now }
    }

    /// When to act, unless another change comes first.
    pub fn end(self) -> Timestamp {
        after(self.last, Self::QUIET).min(after(self.first, Self::LONGEST))
    }
}

/// Counts the repairs of one object or CRD, to notice another writer that keeps undoing them.
#[derive(Clone, Copy, Debug, Default)]
pub struct RepairBackoff {
    repairs: u32,
    last: Timestamp,
}

impl RepairBackoff {
    const FREE_REPAIRS: u32 = 5;
    const FIRST_PAUSE: Duration = Duration::from_secs(30);
    const LONGEST_PAUSE: Duration = Duration::from_secs(600);
    /// The count starts again if no repair is needed for so long after a pause.
    const RESET_AFTER: Duration = Duration::from_secs(60);

    /// When the next repair is allowed, if that is after `now`.
    pub fn paused_until(self, now: Timestamp) -> Option<Timestamp> {
        Some(self.allowed()).filter(|allowed| self.repairs >= Self::FREE_REPAIRS && *allowed > now)
    }

    /// Counts a repair.
    pub fn count(&mut self, now: Timestamp) {
        let is_reset = now > after(self.allowed(), Self::RESET_AFTER);
        *self = Self { repairs: if is_reset { 1 } else { self.repairs + 1 }, last: now };
    }

    fn allowed(self) -> Timestamp {
        match self.repairs.checked_sub(Self::FREE_REPAIRS) {
            Some(pauses) => {
                after(self.last, doubled(Self::FIRST_PAUSE, pauses).min(Self::LONGEST_PAUSE))
            }
            None => self.last,
        }
    }
}

#[cfg(test)]
mod tests {
    use hrr_crd::Reason;

    use super::*;
    use crate::testing::at;

    const INTERVAL: Duration = Duration::from_secs(600);

    fn failure(retry: Retry) -> Failure {
        let not_ready = NotReady::reconciling(Reason::HookFailed, "");
        Failure { not_ready, retry, retry_after: Duration::ZERO, is_race: false, remedy: None }
    }

    /// The pauses, in seconds, after each of so many such failures.
    fn pauses(failure: &Failure, count: usize) -> Vec<i64> {
        let mut backoff = Backoff::default();
        let pause = |_| {
            backoff.dismiss();
            backoff.record_failure(failure.clone(), INTERVAL, at(0));
            backoff.paused_until(at(0)).map_or(-1, Timestamp::as_second)
        };
        (0..count).map(pause).collect()
    }

    #[test]
    fn each_kind_of_failure_has_its_pauses() {
        let cases: [(Failure, &[i64]); 5] = [
            (failure(Retry::Often), &[1, 2, 4, 8, 15, 15]),
            (failure(Retry::Rarely), &[5, 10, 20, 40, 80, 160, 300, 300]),
            (failure(Retry::AfterChange), &[600, 600]),
            (Failure { retry_after: Duration::from_secs(3), ..failure(Retry::Often) }, &[3, 3, 4]),
            (Failure { is_race: true, ..failure(Retry::Soon) }, &[-1, -1, -1, 2, 4, 8, 10]),
        ];
        for (failure, expected) in cases {
            assert_eq!(pauses(&failure, expected.len()), expected, "{failure:?}");
        }
        assert_eq!(Retry::Rarely.delay(u32::MAX, INTERVAL).as_secs(), 300);
    }

    #[test]
    fn changes_without_effect_do_not_hasten_a_retry() {
        let mut backoff = Backoff::default();
        backoff.record_failure(failure(Retry::Rarely), INTERVAL, at(0));
        for second in 0..5 {
            backoff.lift();
            assert_eq!(backoff.paused_until(at(second)), None);
            backoff.restore();
            assert_eq!(backoff.paused_until(at(second)), Some(at(5)));
        }
        assert_eq!(backoff.paused_until(at(5)), None);
    }

    #[test]
    fn an_outage_runs_from_its_first_fault() {
        let mut outage = Outage::default();
        let tries = [(true, 0), (true, 599), (true, 600), (true, 601), (false, 602), (true, 1300)];
        let tolerated =
            tries.map(|(is_fault, second)| outage.tolerates(is_fault, INTERVAL, at(second)));
        assert_eq!(tolerated, [true, true, false, true, false, true]);
    }

    #[test]
    fn a_burst_ends_when_quiet_or_long() {
        let burst = Burst::extend(None, at(0));
        assert_eq!(Burst::extend(Some(burst), at(1)).end(), at(2));
        assert_eq!(Burst::extend(Some(burst), at(9)).end(), at(5));
    }

    #[test]
    fn repairs_back_off_and_start_afresh_after_a_quiet_spell() {
        let mut backoff = RepairBackoff::default();
        let mut repair = |second| {
            let until = backoff.paused_until(at(second));
            if until.is_none() {
                backoff.count(at(second));
            }
            until.map(Timestamp::as_second)
        };
        assert!((0..5).all(|_| repair(0).is_none()));
        assert_eq!([0, 30, 31].map(&mut repair), [Some(30), None, Some(90)]);
        assert!((0..5).all(|_| repair(200).is_none()));
    }
}
