//! How inputs are rendered, and whether another output than before is worth an upgrade.

use hrr_crd::ledger::{Action, InputsDigest, Ledger, Revision};
use hrr_release::Status;

use crate::records::History;
use crate::release::ReleaseState;

/// How a chart and values are to be rendered.
#[derive(Clone, Debug, PartialEq)]
pub enum RenderMode {
    /// Not at all, as they were tried and rolled back.
    Rejected,
    /// Just as for this revision, so that the output can differ only by the cluster's answers.
    Replay(Box<Revision>),
    /// As the release that exists, to see whether it already is what they ask for.
    Adopt,
    /// As a new revision.
    New,
}

impl RenderMode {
    /// The mode for the inputs with this digest.
    pub fn of(state: ReleaseState, ledger: &Ledger, inputs: &InputsDigest) -> Self {
        use ReleaseState::{Locked, Overridden, Unmanaged};
        if ledger.rejected().is_some_and(|rejected| rejected.inputs == *inputs) {
            return Self::Rejected;
        }
        match state.revision(ledger) {
            Some(revision) if revision.inputs == *inputs => {
                Self::Replay(Box::new(revision.clone()))
            }
            _ if matches!(state, Unmanaged | Locked(_) | Overridden) => Self::Adopt,
            _ => Self::New,
        }
    }
}

/// What a new revision does. A release that was never deployed is still to be installed, with its install hooks.
pub fn next_action(history: &History, ledger: &Ledger) -> Action {
    let was_deployed = history.in_force().iter().any(|entry| {
        matches!(entry.status, Status::Deployed | Status::Superseded | Status::Uninstalling)
            // Helm upgrades over its own failed install, which may have been running ever since.
            || entry.status == Status::Failed && entry.claimant.is_none()
    });
    if was_deployed || ledger.deployed().is_some() { Action::Upgrade } else { Action::Install }
}

/// What is known when the same inputs give another output than before.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    /// Whether `spec.followCluster` is set.
    pub follows: bool,
    /// Whether the chart asks the cluster anything. If it does not, a new renderer made the difference.
    pub asks: bool,
    /// Whether an answer is known to have changed.
    pub has_cause: bool,
    /// Whether the chart read the list of all APIs while some of them are unreachable.
    pub is_blind: bool,
}

impl Difference {
    /// Whether the new output is deployed.
    pub fn is_followed(self) -> bool {
        self.follows && self.asks && (self.has_cause || !self.is_blind)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::records::Entry;

    #[test]
    fn only_the_newest_revisions_inputs_are_replayed() {
        use ReleaseState::*;
        let ledger = crate::testing::ledger(json!({
            "deployed": {"inputs": "deployed"}, "attempt": {"inputs": "failed"}, "rejected": {"inputs": "bad"},
        }));
        let replay =
            |revision: Option<&Revision>| RenderMode::Replay(revision.unwrap().clone().into());
        let cases = [
            (Absent, "deployed", RenderMode::New),
            (Deployed, "deployed", replay(ledger.deployed())),
            (Deployed, "new", RenderMode::New),
            (Deployed, "bad", RenderMode::Rejected),
            (Failed, "failed", replay(ledger.attempt())),
            (Failed, "deployed", RenderMode::New),
            (Unmanaged, "deployed", RenderMode::Adopt),
        ];
        for (state, inputs, expected) in cases {
            let mode = RenderMode::of(state, &ledger, &InputsDigest(inputs.into()));
            assert_eq!(mode, expected, "{state:?} {inputs}");
        }
    }

    #[test]
    fn a_release_is_installed_until_it_has_been_deployed() {
        use Status::*;
        let cases: [(&[Status], Action); 5] = [
            (&[], Action::Install),
            (&[Failed, Failed], Action::Install),
            (&[Deployed, Failed], Action::Upgrade),
            (&[Superseded], Action::Upgrade),
            (&[Superseded, Uninstalled], Action::Install),
        ];
        for (statuses, expected) in cases {
            let ours =
                |&status| Entry { status, claimant: Some(<_>::default()), ..Entry::default() };
            let action =
                next_action(&History(statuses.iter().map(ours).collect()), &Ledger::default());
            assert_eq!(action, expected, "{statuses:?}");
        }
        let helms = History(vec![Entry { status: Failed, ..Entry::default() }]);
        assert_eq!(next_action(&helms, &Ledger::default()), Action::Upgrade);
    }

    #[test]
    fn a_difference_is_followed_only_if_the_cluster_can_have_made_it() {
        let plain = Difference { follows: true, asks: true, has_cause: false, is_blind: false };
        let cases = [
            (plain, true),
            (Difference { follows: false, has_cause: true, ..plain }, false),
            (Difference { asks: false, ..plain }, false),
            (Difference { is_blind: true, ..plain }, false),
            (Difference { is_blind: true, has_cause: true, ..plain }, true),
        ];
        for (difference, expected) in cases {
            assert_eq!(difference.is_followed(), expected, "{difference:?}");
        }
    }
}
