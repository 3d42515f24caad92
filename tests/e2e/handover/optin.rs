//! The hand-over itself. docs/testing.md says how to build the released binary.

use std::fs;

use super::snapshot::Snapshot;
use super::{resting, unfinished};
use crate::support::*;

#[test]
#[ignore = "needs HRR_TEST_RELEASED, docker-registry and git"]
fn the_released_operator_is_replaced_and_no_release_notices() {
    let released = named_by("HRR_TEST_RELEASED");
    let is_same = fs::read(&released).unwrap() == fs::read(HRR).unwrap();
    assert!(!is_same, "HRR_TEST_RELEASED names the binary under test");
    let t = Test::private_with(Setup { proxy: true, operator_stopped: true, ..Setup::default() });
    t.operator().program = released;
    t.operator().start().must();
    let sources = resting::make(&t);
    let begun = unfinished::begin(&t);
    t.operator().stop().must();

    t.proxy().heal();
    sources.doomed.take_down();
    let (before, earlier_writes) = (Snapshot::take(&t), t.writes().len());
    t.operator().program = HRR.into();
    t.operator().start().must();

    wait_until_each_is_reported(&t);
    resting::reconcile(&t);
    before.assert_unchanged(&t);
    begun.assert_finished(&t);

    before.assert_unchanged(&t);
    let mut writes = t.writes().split_off(earlier_writes);
    writes.retain(|call| touches_a_resting_release(&t, call));
    assert!(writes.is_empty(), "the new operator wrote:\n{writes:#?}");
    resting::assert_life_goes_on(&t);
}

/// Status may still be the old operator's, but a series in the metrics shows a pass by the running one.
fn wait_until_each_is_reported(t: &Test) {
    for (name, _) in resting::RELEASES {
        eventually(|| {
            let metrics = t.metrics();
            let mut series = metrics.lines().filter(|line| line.starts_with("hrr_release_ready{"));
            let label = format!("name=\"{name}\"");
            ensure!(series.any(|line| line.contains(&label)), "{name} has had no pass");
            Ok(())
        });
    }
}

/// The snapshot cannot show a write that changed nothing, or an object that came and went.
fn touches_a_resting_release(t: &Test, call: &Call) -> bool {
    let is_report = ["events", "helmrenderedreleases/status"].contains(&call.resource.as_str());
    (call.namespace == t.ns || call.acting_as.is_some())
        && !is_report
        && !unfinished::owns(&call.name)
}
