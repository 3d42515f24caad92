//! What a chart and values mean for a release: nothing new, an adoption or a new revision, and how that is rendered.

use hrr_crd::status::{Action, Ledger, Revision};
use hrr_release::Status;

use super::{History, Inputs, digest, new_salt};

/// What the release's newest record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// There is no release.
    Nothing,
    /// The revision that status calls deployed.
    Deployed,
    /// The revision that status calls the attempt.
    Attempt,
    /// One that status cannot vouch for.
    Unproven,
}

impl Basis {
    /// The revision that unchanged inputs would be those of.
    pub fn revision(self, ledger: &Ledger) -> Option<&Revision> {
        match self {
            Self::Deployed => ledger.deployed.as_ref(),
            Self::Attempt => ledger.attempt.as_ref(),
            Self::Nothing | Self::Unproven => None,
        }
    }
}

/// How inputs are to be rendered.
#[derive(Clone, Debug, PartialEq)]
pub enum Course {
    /// Not at all: they were tried and rolled back.
    Rejected,
    /// Just as for this revision, so that the output can differ only by the cluster's answers.
    Again(Box<Revision>),
    /// As the release that exists, to see if it is what they ask for.
    Adopt,
    /// As a new revision.
    Anew,
}

impl Course {
    /// The course for the inputs with this salted digest.
    pub fn of(basis: Basis, ledger: &Ledger, inputs: &str) -> Self {
        if ledger.rejected.as_ref().is_some_and(|rejected| rejected.inputs == inputs) {
            return Self::Rejected;
        }
        match basis.revision(ledger) {
            Some(revision) if revision.inputs == inputs => Self::Again(Box::new(revision.clone())),
            _ if basis == Basis::Unproven => Self::Adopt,
            _ => Self::Anew,
        }
    }
}

/// The salt of a release's digests: that of its records, or a new one.
pub fn salt(history: &History) -> String {
    history.newest().and_then(|newest| newest.salt.clone()).unwrap_or_else(new_salt)
}

/// A release that was never deployed is still to be installed, with its install hooks.
pub fn next_action(history: &History, ledger: &Ledger) -> Action {
    let was_deployed = history.in_force().iter().any(|entry| {
        matches!(entry.status, Status::Deployed | Status::Superseded | Status::Uninstalling)
            // Helm upgrades over its own failed install, which may have been running ever since.
            || entry.status == Status::Failed && entry.claimant.is_none()
    });
    if was_deployed || ledger.deployed.is_some() { Action::Upgrade } else { Action::Install }
}

/// A chart and values that are to be deployed, or checked against what is.
pub struct Candidate {
    /// The chart and values.
    pub inputs: Inputs,
    /// The release's [`salt`].
    pub salt: String,
    /// The salted digest of the spec that they come from.
    pub spec: String,
}

impl Candidate {
    /// The salted digest of the chart and values.
    pub fn digest(&self) -> String {
        digest([&self.salt, &self.inputs.digest])
    }

    /// A revision of these inputs, as yet without its record's digest.
    pub(super) fn revision(&self, number: u32, action: Action) -> Revision {
        Revision {
            number,
            action,
            chart: self.inputs.summary.clone(),
            spec: self.spec.clone(),
            inputs: self.digest(),
            rendered_revision: number,
            rendered_upgrade: action != Action::Install,
            ..Revision::default()
        }
    }

    /// The same, where templates are told what they were told for an earlier revision.
    pub(super) fn revision_like(&self, number: u32, action: Action, like: &Revision) -> Revision {
        let Revision { rendered_revision, rendered_upgrade, .. } = *like;
        Revision { rendered_revision, rendered_upgrade, ..self.revision(number, action) }
    }
}

#[cfg(test)]
mod tests {
    use hrr_crd::status::Rejected;

    use super::*;
    use crate::plan::Entry;

    #[test]
    fn only_the_newest_revisions_inputs_are_rendered_again() {
        let of = |inputs: &str| Revision { inputs: inputs.into(), ..Revision::default() };
        let again = |inputs| Course::Again(Box::new(of(inputs)));
        let ledger = Ledger {
            deployed: Some(of("deployed")),
            attempt: Some(of("failed")),
            rejected: Some(Rejected { inputs: "bad".into(), ..Rejected::default() }),
            ..Ledger::default()
        };
        let cases = [
            (Basis::Nothing, "deployed", Course::Anew),
            (Basis::Deployed, "deployed", again("deployed")),
            (Basis::Deployed, "new", Course::Anew),
            (Basis::Deployed, "bad", Course::Rejected),
            (Basis::Attempt, "failed", again("failed")),
            (Basis::Attempt, "deployed", Course::Anew),
            (Basis::Unproven, "deployed", Course::Adopt),
        ];
        for (basis, inputs, expected) in cases {
            assert_eq!(Course::of(basis, &ledger, inputs), expected, "{basis:?} {inputs}");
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
}
