//! Limits on one execution, and the meter that enforces them.
//!
//! Memory is what live values hold. They count themselves (see `value::heap`), and the executor
//! checks the total after every call, so a function has only three duties:
//!
//! - [`Meter::reserve`] before it builds something that may be much larger than its arguments;
//! - [`Meter::work`] inside any loop that is worse than linear in its arguments;
//! - [`Meter::visit`] at each node of a recursive walk, and [`Meter::inside`] at each map, since a value may contain
//!   itself or share its parts.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::value::heap;
use crate::{Error, Result};

/// How deep a walk may descend into a value. A value that contains itself ends here.
pub const MAX_VALUE_DEPTH: usize = 1000;

/// Steps between two readings of the clock.
const CLOCK_INTERVAL: u64 = 1024;

/// About what a step takes on a current server processor.
const NANOSECONDS_PER_STEP: u64 = 30;

fn usual_time(steps: usize) -> Duration {
    Duration::from_nanos(NANOSECONDS_PER_STEP.saturating_mul(steps as u64))
}

/// What one execution may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Templates that may be running inside one another.
    pub depth: usize,
    /// Units of work: about one per action, call, loop turn, element visited or 64 bytes handled.
    pub steps: u64,
    /// Running time.
    pub time: Duration,
    /// Bytes held at once by values and output.
    pub bytes: usize,
}

/// The part of a [`Budget`] that ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// [`Budget::depth`], or [`MAX_VALUE_DEPTH`].
    Depth,
    /// [`Budget::steps`].
    Steps,
    /// [`Budget::time`], which alone depends on the machine.
    Time,
    /// [`Budget::bytes`].
    Bytes,
}

impl Budget {
    /// The most [`depth`](Self::depth) worth setting: the stack holds this many plain `template` calls. Costlier
    /// levels can fill it sooner, which is the same error.
    pub const MAX_DEPTH: usize = 10_000;
}

impl Default for Budget {
    fn default() -> Self {
        Self { depth: 5000, steps: 100_000_000, time: Duration::from_secs(4), bytes: 128 << 20 }
    }
}

/// Counts what an execution has used. It must stay on the thread that made it.
#[derive(Debug)]
pub struct Meter {
    budget: Budget,
    steps: Cell<u64>,
    next_check: Cell<u64>,
    started: Cell<Instant>,
    /// The time that [`Meter::at_usual_time`] has counted in place of real time.
    charged: Cell<Duration>,
    /// The level of the thread's live bytes that counts as no memory used. Holding memory outside values lowers it.
    baseline: Cell<isize>,
}

/// Memory that a [`Meter`] counts until this is dropped.
#[must_use]
#[derive(Debug)]
pub struct Held<'a> {
    meter: &'a Meter,
    bytes: usize,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.meter.baseline.update(|baseline| baseline.saturating_add_unsigned(self.bytes));
    }
}

impl Default for Meter {
    fn default() -> Self {
        Self::new(Budget::default())
    }
}

impl Meter {
    /// Starts the clock.
    pub fn new(budget: Budget) -> Self {
        Self {
            budget,
            steps: Cell::new(0),
            next_check: Cell::new(CLOCK_INTERVAL.min(budget.steps)),
            started: Cell::new(Instant::now()),
            charged: Cell::default(),
            baseline: Cell::new(heap::live()),
        }
    }

    /// The limits.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Counts `steps` units of work, each worth some tens of nanoseconds, and now and then checks every limit.
    #[inline]
    pub fn work(&self, steps: usize) -> Result<()> {
        let total = self.steps.get().saturating_add(steps as u64);
        self.steps.set(total);
        if total > self.next_check.get() { self.check() } else { Ok(()) }
    }

    /// Fails unless `bytes` more would fit beside the live values. Nothing is recorded, so a function that fills a
    /// buffer of its own calls this with the buffer's whole length as it grows.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let held = usize::try_from(heap::live() - self.baseline.get()).unwrap_or(0);
        if held.saturating_add(bytes) > self.budget.bytes {
            Err(self.out_of_memory())
        } else {
            Ok(())
        }
    }

    /// Counts `bytes` that are held outside any value, for the rest of the execution.
    pub fn hold(&self, bytes: usize) -> Result<()> {
        self.reserve(bytes)?;
        self.baseline.set(self.baseline.get().saturating_sub_unsigned(bytes));
        Ok(())
    }

    /// Counts `bytes` that are held outside any value, until the result is dropped.
    #[inline]
    pub fn holding(&self, bytes: usize) -> Result<Held<'_>> {
        self.hold(bytes).map(|()| Held { meter: self, bytes })
    }

    /// Counts the working copies of a container's `members`, for as long as a walk is inside it. A walk through a
    /// wide map that contains itself holds one set at every level.
    #[inline]
    pub fn inside(&self, members: usize) -> Result<Held<'_>> {
        self.work(members / 2)?;
        self.holding(members.saturating_mul(4 * size_of::<crate::Value>()))
    }

    /// As [`Meter::reserve`], for a list of `count` values.
    pub fn reserve_values(&self, count: usize) -> Result<()> {
        self.reserve(count.saturating_mul(size_of::<crate::Value>()))
    }

    /// Counts one node of a recursive walk, `depth` levels below the value it started from.
    #[inline]
    pub fn visit(&self, depth: usize) -> Result<()> {
        if depth > MAX_VALUE_DEPTH {
            return Err(Error::over_budget(
                Limit::Depth,
                format!(
                    "a value contains itself or is nested more than {MAX_VALUE_DEPTH} levels deep"
                ),
            ));
        }
        self.work(1)
    }

    /// Checks every limit now. For use around single slow operations, such as making a key.
    #[cold]
    pub fn check(&self) -> Result<()> {
        self.afford(0)
    }

    /// As [`Meter::check`], and fails unless `more` steps, and the time they take, would fit too. They are not counted.
    pub fn afford(&self, more: usize) -> Result<()> {
        let Budget { steps, time, .. } = self.budget;
        if self.steps.get().saturating_add(more as u64) > steps {
            return Err(Error::over_budget(
                Limit::Steps,
                format!("the render exceeded its work budget of {steps} steps"),
            ));
        }
        if self.started.get().elapsed() + self.charged.get() + usual_time(more) > time {
            return Err(Error::over_budget(
                Limit::Time,
                format!("the render exceeded its time budget of {time:?}"),
            ));
        }
        self.reserve(0)?;
        self.next_check.set(self.steps.get().saturating_add(CLOCK_INTERVAL).min(steps));
        Ok(())
    }

    /// Runs `wait` without counting its time.
    pub fn off_the_clock<T>(&self, wait: impl FnOnce() -> T) -> T {
        let before = Instant::now();
        let result = wait();
        self.started.set(self.started.get() + before.elapsed());
        result
    }

    /// Runs `work`, and counts the time that `steps` usually take instead of its real time. This is for work whose
    /// length is random, so that luck does not decide whether an execution fits its budget.
    pub fn at_usual_time<T>(&self, steps: usize, work: impl FnOnce() -> T) -> T {
        self.charged.update(|time| time + usual_time(steps));
        self.off_the_clock(work)
    }

    #[cold]
    fn out_of_memory(&self) -> Error {
        Error::over_budget(
            Limit::Bytes,
            format!("the render exceeded its memory budget of {} bytes", self.budget.bytes),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_of_random_length_is_charged_its_usual_time() {
        let time = Duration::from_secs(1);
        let meter = Meter::new(Budget { time, ..Budget::default() });
        meter.at_usual_time(1, || std::thread::sleep(time));
        assert!(meter.check().is_ok());
        meter.at_usual_time(40_000_000, || ());
        assert_eq!(meter.check().unwrap_err().limit(), Some(Limit::Time));
    }
}
