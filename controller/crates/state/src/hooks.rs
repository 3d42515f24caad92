//! What the stored runs of a record's hooks mean.

use hrr_release::{DeletePolicy, Event, Hook, LastRun, Phase, Record};

fn phases(record: &Record, event: Event) -> impl Iterator<Item = Phase> {
    record.hooks_for(event).into_iter().map(|index| record.hooks[index].last_run.phase)
}

/// Whether none of an event's hooks has begun.
pub fn none_has_run(record: &Record, event: Event) -> bool {
    phases(record, event).all(|phase| phase == Phase::None)
}

/// Makes an event's hooks run again from the first.
pub fn reset(record: &mut Record, event: Event) {
    for index in record.hooks_for(event) {
        record.hooks[index].last_run = LastRun::default();
    }
}

/// The same, unless all of them succeeded.
pub fn reset_unless_done(record: &mut Record, event: Event) {
    if phases(record, event).any(|phase| phase != Phase::Succeeded) {
        reset(record, event);
    }
}

/// Whether a hook's policy deletes its objects once its event is over. A run that was cut short counts as both a
/// success and a failure.
pub fn is_deleted_afterwards(hook: &Hook) -> bool {
    let on_success = hook.deletes_on(DeletePolicy::Succeeded);
    let on_failure = hook.deletes_on(DeletePolicy::Failed);
    match hook.last_run.phase {
        Phase::None => false,
        Phase::Succeeded => on_success,
        Phase::Failed => on_failure,
        Phase::Unknown | Phase::Running => on_success || on_failure,
    }
}

#[cfg(test)]
mod tests {
    use super::Phase::*;
    use super::*;
    use crate::testing::record;

    #[test]
    fn a_retry_runs_all_of_an_events_hooks_or_none() {
        for (before, expected) in
            [([Succeeded, Failed], [None; 2]), ([Succeeded; 2], [Succeeded; 2])]
        {
            let mut record = record(&before.map(|phase| ("pre-install", phase)));
            reset_unless_done(&mut record, Event::PreInstall);
            assert!(phases(&record, Event::PreInstall).eq(expected), "{before:?}");
        }
    }

    #[test]
    fn the_policy_and_the_result_decide_whether_a_hook_is_deleted() {
        for (policy, expected) in [
            ("hook-succeeded", [false, true, false, true]),
            ("hook-failed", [false, false, true, true]),
            ("before-hook-creation", [false; 4]),
        ] {
            let deleted = [None, Succeeded, Failed, Running].map(|phase| {
                let hook = record(&[("pre-install", phase)]).hooks.remove(0);
                is_deleted_afterwards(&Hook { delete_policies: vec![policy.into()], ..hook })
            });
            assert_eq!(deleted, expected, "{policy}");
        }
    }
}
