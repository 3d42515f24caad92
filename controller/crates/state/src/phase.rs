//! The phases of a revision, from its pending record to its end.
//!
//! Every phase can be run again, and the record says which are done, so a restart just asks for those that remain.

use hrr_crd::ledger::Action;
use hrr_release::{Event, Status};

use crate::hooks;
use crate::records::{Stage, Stored};

/// One part of a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Run this event's hooks.
    Hooks(Event),
    /// Apply the objects.
    Apply,
    /// Apply the objects again before the post hooks are retried, as those may have failed for want of one.
    Reapply,
    /// Delete the objects that the revision lacks.
    Prune,
    /// Store that the objects are done, and that this event's hooks are yet to run.
    BeginPostHooks(Event),
    /// Mark the record as deployed, and earlier ones as superseded.
    Finish,
}

/// The phases that a revision has yet to go through, in order.
pub fn remaining(action: Action, stored: &Stored) -> Vec<Phase> {
    let Stored { record, entry } = stored;
    if entry.status == Status::Deployed {
        return Vec::new();
    }
    let events = hook_events(action).map_or([None; 2], |events| events.map(Some));
    let [pre, post] =
        events.map(|event| event.filter(|&event| !record.hooks_for(event).is_empty()));
    let mut phases = Vec::new();
    if entry.stage != Some(Stage::PostHooks) {
        phases.extend(pre.map(Phase::Hooks));
        phases.extend([Phase::Apply, Phase::Prune]);
        phases.extend(post.map(Phase::BeginPostHooks));
    } else if action != Action::Rollback
        && post.is_some_and(|event| hooks::none_has_run(record, event))
    {
        phases.extend([Phase::Reapply, Phase::Prune]);
    }
    phases.extend(post.map(Phase::Hooks));
    phases.push(Phase::Finish);
    phases
}

/// The events before and after an action applies its objects.
pub fn hook_events(action: Action) -> Option<[Event; 2]> {
    match action {
        Action::Install => Some([Event::PreInstall, Event::PostInstall]),
        Action::Upgrade => Some([Event::PreUpgrade, Event::PostUpgrade]),
        Action::Rollback => Some([Event::PreRollback, Event::PostRollback]),
        Action::Adopt => None,
    }
}

/// The event whose hooks a revision at this stage was last concerned with.
pub fn current_event(action: Action, stage: Option<Stage>) -> Option<Event> {
    hook_events(action).map(|[pre, post]| if stage == Some(Stage::PostHooks) { post } else { pre })
}

#[cfg(test)]
mod tests {
    use hrr_release::Event::*;
    use hrr_release::Phase::{None as NotRun, Running, Succeeded};

    use super::Phase::*;
    use super::*;
    use crate::records::Entry;
    use crate::testing::record;

    #[test]
    fn the_record_says_which_phases_remain() {
        let both = [("pre-upgrade", NotRun), ("post-upgrade", NotRun)];
        let (objects, post_hooks) = (Stage::Objects, Stage::PostHooks);
        let cases: [(&str, Action, Stage, &[_], &[Phase]); 7] = [
            ("no hooks", Action::Upgrade, objects, &[], &[Apply, Prune, Finish]),
            ("other hooks", Action::Install, objects, &both, &[Apply, Prune, Finish]),
            ("an adoption", Action::Adopt, objects, &both, &[Apply, Prune, Finish]),
            (
                "both hooks",
                Action::Upgrade,
                objects,
                &both,
                &[
                    Hooks(PreUpgrade),
                    Apply,
                    Prune,
                    BeginPostHooks(PostUpgrade),
                    Hooks(PostUpgrade),
                    Finish,
                ],
            ),
            (
                "a post hook runs",
                Action::Upgrade,
                post_hooks,
                &[("pre-upgrade", Succeeded), ("post-upgrade", Running)],
                &[Hooks(PostUpgrade), Finish],
            ),
            (
                "post hooks are retried",
                Action::Upgrade,
                post_hooks,
                &both,
                &[Reapply, Prune, Hooks(PostUpgrade), Finish],
            ),
            (
                "a rollback's are retried",
                Action::Rollback,
                post_hooks,
                &[("post-rollback", NotRun)],
                &[Hooks(PostRollback), Finish],
            ),
        ];
        for (name, action, stage, hooks, expected) in cases {
            let entry = Entry { stage: Some(stage), ..Entry::default() };
            let mut stored = Stored { record: record(hooks), entry };
            assert_eq!(remaining(action, &stored), expected, "{name}");
            stored.entry.status = Status::Deployed;
            assert_eq!(remaining(action, &stored), [], "{name}");
        }
    }
}
