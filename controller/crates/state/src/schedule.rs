//! When a release's inputs are checked again, and how thoroughly.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use hrr_crd::HelmRenderedRelease;
use hrr_crd::status::Status;

use crate::later;

/// How often a source that is down is asked again. The sources keep their own pauses, and any `Retry-After`.
const OUTAGE_POLL: Duration = Duration::from_secs(15);

/// Why a chart is wanted, which decides how old the source's listing may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// The interval has passed, or something else has changed.
    Routine,
    /// The spec is new.
    NewSpec,
    /// A person has asked for a reconcile.
    Requested,
}

/// What is still to be checked of a release's chart, its values and the cluster's answers.
#[derive(Default)]
pub struct Schedule {
    /// When the next check is due. `None` means at once.
    due: Option<Instant>,
    behind: bool,
    requested: bool,
    /// Whether to render even if the chart and values are unchanged.
    must_render: bool,
    failed: bool,
    source_is_down: bool,
    changed_lookups: BTreeSet<String>,
}

impl Schedule {
    /// The schedule of a task that starts from this status. A check is due at once.
    pub fn new(resource: &HelmRenderedRelease, status: &Status) -> Self {
        Self {
            behind: status.observed_generation != resource.metadata.generation,
            // Only a render tells what lookups now find, and what the CRDs should be.
            must_render: !status.asked.lookups.is_empty()
                || !status.crds.is_empty()
                || status.ledger.intent().is_some(),
            ..Self::default()
        }
    }

    /// When the next check is due, if that is after `now`.
    pub fn due_after(&self, now: Instant) -> Option<Instant> {
        self.due.filter(|due| *due > now)
    }

    /// Whether the spec may differ from the one that was last checked.
    pub fn is_behind(&self) -> bool {
        self.behind
    }

    /// Whether the last check ended in an error.
    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// The lookups whose answers have changed since the last render.
    pub fn changed_lookups(&self) -> &BTreeSet<String> {
        &self.changed_lookups
    }

    /// Why the chart is wanted.
    pub fn urgency(&self) -> Urgency {
        match (self.requested, self.behind) {
            (true, _) => Urgency::Requested,
            (false, true) => Urgency::NewSpec,
            (false, false) => Urgency::Routine,
        }
    }

    /// Whether the inputs of the newest revision are worth rendering again. A plan that waits may no longer be the
    /// right one. `apis_changed` says whether the cluster's version or APIs would now give the last render other
    /// answers.
    pub fn wants_render(
        &self,
        resource: &HelmRenderedRelease,
        status: &Status,
        apis_changed: bool,
    ) -> bool {
        let answers_changed = apis_changed || !self.changed_lookups.is_empty();
        resource.follow_cluster() && answers_changed || self.must_render || status.plan.is_some()
    }

    /// Makes a check due at once.
    pub fn check_now(&mut self) {
        self.due = None;
    }

    /// Makes the next check render, even if the inputs turn out to be unchanged.
    pub fn require_render(&mut self) {
        self.must_render = true;
    }

    /// Notes that the release may not be what the spec asks for. With `is_requested`, no cached listing is used.
    pub fn fall_behind(&mut self, is_requested: bool) {
        self.behind = true;
        self.requested |= is_requested;
    }

    /// Notes whether the spec and the values that it names are those of the newest revision. That says nothing after a
    /// failure, under a waiting plan or after a rollback, since each shows that some other spec has been checked.
    pub fn compare_spec(&mut self, is_newest: bool, status: &Status, has_failure: bool) {
        if !has_failure && status.plan.is_none() && status.ledger.rejected().is_none() {
            self.behind = !is_newest || self.requested;
        }
    }

    /// Notes that the answers to these lookups have changed.
    pub fn add_changed_lookups(&mut self, lookups: BTreeSet<String>) {
        self.changed_lookups.extend(lookups);
    }

    /// Forgets the lookups that changed, once a render has shown that they have no effect. Returns whether any had.
    pub fn dismiss_changed_lookups(&mut self) -> bool {
        !std::mem::take(&mut self.changed_lookups).is_empty()
    }

    /// Notes that a fetch has ended.
    pub fn fetched(&mut self, succeeded: bool) {
        self.requested = false;
        self.source_is_down = !succeeded;
    }

    /// Notes that nothing is left to check until `interval` has passed.
    pub fn settle(&mut self, interval: Duration, now: Instant) {
        self.postpone(interval, now);
        self.must_render = false;
    }

    /// Puts off a check that cannot be finished while the source is down. A render that is owed stays owed.
    pub fn postpone(&mut self, interval: Duration, now: Instant) {
        self.due = Some(later(
            now,
            if self.source_is_down { interval.min(OUTAGE_POLL) } else { interval },
        ));
        self.behind = false;
        self.must_render |= self.dismiss_changed_lookups();
    }

    /// Notes how a check ended. After an error that `is_lasting`, the spec counts as checked, and is rendered next
    /// time.
    pub fn checked(&mut self, failed: bool, is_lasting: bool) {
        self.failed = failed;
        self.behind &= !is_lasting;
        self.must_render |= is_lasting;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::tick;

    const INTERVAL: Duration = Duration::from_secs(600);

    type Change = fn(&mut Schedule);

    fn status(stored: Value) -> Status {
        serde_json::from_value(stored).unwrap()
    }

    fn look_up(schedule: &mut Schedule) {
        schedule.add_changed_lookups(["v1/Node *".into()].into());
    }

    #[test]
    fn unchanged_inputs_are_rendered_only_for_a_reason() {
        let cases: [(_, _, _, Change, _); 10] = [
            ("nothing", json!({}), true, |_| {}, false),
            ("a restart with lookups", json!({"asked": {"lookups": ["a"]}}), false, |_| {}, true),
            ("a restart with CRDs", json!({"crds": [{}]}), false, |_| {}, true),
            ("settled", json!({"crds": [{}]}), true, |it| it.settle(INTERVAL, tick(0)), false),
            ("a plan waits", json!({"plan": {}}), false, |it| it.settle(INTERVAL, tick(0)), true),
            ("a lookup changed", json!({}), true, look_up, true),
            ("but is not followed", json!({}), false, look_up, false),
            (
                "and the source is down",
                json!({}),
                true,
                |it| {
                    look_up(it);
                    it.postpone(INTERVAL, tick(0));
                },
                true,
            ),
            ("a lasting error", json!({}), false, |it| it.checked(true, true), true),
            ("a passing error", json!({}), false, |it| it.checked(true, false), false),
        ];
        for (name, stored, follows, change, expected) in cases {
            let (mut resource, status) =
                (HelmRenderedRelease::new("a", <_>::default()), status(stored));
            resource.spec.follow_cluster = Some(follows);
            let mut schedule = Schedule::new(&resource, &status);
            change(&mut schedule);
            assert_eq!(schedule.wants_render(&resource, &status, false), expected, "{name}");
            assert_eq!(
                schedule.wants_render(&resource, &status, true),
                expected || follows,
                "{name}"
            );
        }
    }

    #[test]
    fn another_spec_than_the_newest_revisions_is_behind_unless_it_has_been_checked() {
        let cases = [
            (true, json!({}), false, Urgency::Routine),
            (false, json!({}), false, Urgency::NewSpec),
            (false, json!({}), true, Urgency::Routine),
            (false, json!({"plan": {}}), false, Urgency::Routine),
            (false, json!({"ledger": {"rejected": {}}}), false, Urgency::Routine),
        ];
        for (is_newest, stored, has_failure, expected) in cases {
            let mut schedule = Schedule::default();
            schedule.compare_spec(is_newest, &status(stored.clone()), has_failure);
            assert_eq!(schedule.urgency(), expected, "{is_newest} {stored} {has_failure}");
        }
    }

    #[test]
    fn a_request_lasts_for_one_fetch_and_a_source_that_is_down_is_asked_again_soon() {
        for (succeeded, due) in [(true, 600), (false, 15)] {
            let mut schedule = Schedule::default();
            schedule.fall_behind(true);
            assert_eq!(
                (schedule.urgency(), schedule.due_after(tick(0))),
                (Urgency::Requested, None)
            );
            schedule.fetched(succeeded);
            schedule.settle(INTERVAL, tick(0));
            assert_eq!(
                (schedule.urgency(), schedule.due_after(tick(0))),
                (Urgency::Routine, Some(tick(due)))
            );
        }
    }
}
