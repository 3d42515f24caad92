//! The state machine: from the facts, the one next step.

use hrr_crd::status::Cause;
use jiff::Timestamp;

use super::custody::Custody;

/// All that the next step depends on, for a resource that is not being deleted.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub custody: Custody,
    /// Whether the operator has written a revision of this release.
    pub remembers: bool,
    pub hold: Option<Cause>,
    /// Whether a change of spec, a request or the policy ends the hold.
    pub hold_is_over: bool,
    pub suspended: bool,
    /// Whether a step is waiting, or has failed and is not yet due again.
    pub paused: bool,
    /// Whether the newest revision failed or never became healthy, and there is one to go back to.
    pub should_roll_back: bool,
    /// Whether a checked and approved plan is at hand.
    pub planned: bool,
    /// Whether the chart, the values or the cluster's answers may have changed.
    pub inputs_due: bool,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Leave alone what a CLI did.
    Hold(Cause),
    EndHold,
    /// Give a CLI until then.
    AwaitCli(Timestamp),
    /// Find out from the objects whether the release was uninstalled.
    SeekSurvivors,
    /// Remove what a CLI's uninstall missed because we were writing, and forget the release.
    Sweep,
    /// Fetch, render and check, if the inputs have changed.
    Prepare,
    /// Apply the plan's CRDs and write its record.
    Deploy,
    /// Go on with the attempt's hooks and objects.
    Continue,
    RollBack,
    /// Follow health and drift. Ends the pass.
    Tend,
    /// Ends the pass.
    Rest,
}

pub fn next(facts: &Facts) -> Step {
    let Facts { custody, hold, .. } = *facts;
    match custody {
        Custody::Uninstalling(_) | Custody::Uninstalled
            if facts.remembers && hold != Some(Cause::Uninstalled) =>
        {
            return Step::Hold(Cause::Uninstalled);
        }
        Custody::Overridden if hold.is_none() => return Step::Hold(Cause::Overridden),
        _ => {}
    }
    let is_running = matches!(custody, Custody::Settled | Custody::Failed | Custody::Unproven);
    let idle =
        if facts.remembers && is_running && hold.is_none() { Step::Tend } else { Step::Rest };
    if facts.paused {
        return idle;
    }
    match custody {
        Custody::Uninstalled => Step::Sweep,
        Custody::Vanished => Step::SeekSurvivors,
        Custody::Busy(until) | Custody::Uninstalling(until) if until > facts.now => {
            Step::AwaitCli(until)
        }
        // Even when suspended: a record that stays pending locks out Helm's CLI.
        Custody::Underway => Step::Continue,
        _ if facts.suspended => idle,
        _ if hold.is_some() && facts.hold_is_over => Step::EndHold,
        _ if hold.is_some() => idle,
        Custody::Settled | Custody::Failed if facts.should_roll_back => Step::RollBack,
        _ if facts.planned => Step::Deploy,
        _ if facts.inputs_due => Step::Prepare,
        _ => idle,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_has_its_step() {
        let (now, later) = (Timestamp::UNIX_EPOCH, Timestamp::MAX);
        let settled = Facts {
            custody: Custody::Settled,
            remembers: true,
            hold: None,
            hold_is_over: false,
            suspended: false,
            paused: false,
            should_roll_back: false,
            planned: false,
            inputs_due: false,
            now,
        };
        let due = Facts { inputs_due: true, ..settled };
        let new = Facts { custody: Custody::Absent, remembers: false, ..due };
        let uninstalled = Facts { hold: Some(Cause::Uninstalled), ..new };
        let overridden =
            Facts { custody: Custody::Overridden, hold: Some(Cause::Overridden), ..due };
        let cases = [
            ("nothing to do", settled, Step::Tend),
            ("new", new, Step::Prepare),
            ("planned", Facts { planned: true, ..new }, Step::Deploy),
            ("new and failing", Facts { paused: true, ..new }, Step::Rest),
            (
                "a failing upgrade leaves the release tended",
                Facts { paused: true, ..due },
                Step::Tend,
            ),
            (
                "an attempt ends before the next",
                Facts { custody: Custody::Underway, ..due },
                Step::Continue,
            ),
            (
                "suspended mid-attempt",
                Facts { custody: Custody::Underway, suspended: true, ..due },
                Step::Continue,
            ),
            ("suspended", Facts { suspended: true, should_roll_back: true, ..due }, Step::Tend),
            ("retry", Facts { custody: Custody::Failed, ..due }, Step::Prepare),
            (
                "roll back",
                Facts { custody: Custody::Failed, should_roll_back: true, ..due },
                Step::RollBack,
            ),
            ("never healthy", Facts { should_roll_back: true, ..settled }, Step::RollBack),
            ("CLI at work", Facts { custody: Custody::Busy(later), ..due }, Step::AwaitCli(later)),
            (
                "no repair under a CLI",
                Facts { custody: Custody::Busy(later), paused: true, ..due },
                Step::Rest,
            ),
            (
                "an uninstall wins even over a pause",
                Facts { custody: Custody::Uninstalling(later), paused: true, ..due },
                Step::Hold(Cause::Uninstalled),
            ),
            ("records gone", Facts { custody: Custody::Vanished, ..due }, Step::SeekSurvivors),
            (
                "uninstall ended",
                Facts { custody: Custody::Uninstalled, remembers: true, ..uninstalled },
                Step::Sweep,
            ),
            ("stays uninstalled", uninstalled, Step::Rest),
            (
                "a CLI's reinstall is not adopted",
                Facts { custody: Custody::Unproven, ..uninstalled },
                Step::Rest,
            ),
            ("asked to reinstall", Facts { hold_is_over: true, ..uninstalled }, Step::EndHold),
            (
                "a revert lets the uninstall finish",
                Facts { custody: Custody::Uninstalling(later), hold_is_over: true, ..uninstalled },
                Step::AwaitCli(later),
            ),
            (
                "but not for ever",
                Facts { custody: Custody::Uninstalling(now), hold_is_over: true, ..uninstalled },
                Step::EndHold,
            ),
            ("CLI upgraded", Facts { hold: None, ..overridden }, Step::Hold(Cause::Overridden)),
            ("stays overridden", overridden, Step::Rest),
            (
                "then uninstalled",
                Facts { custody: Custody::Uninstalled, ..overridden },
                Step::Hold(Cause::Uninstalled),
            ),
        ];
        for (name, facts, expected) in cases {
            assert_eq!(next(&facts), expected, "{name}");
        }
    }
}
