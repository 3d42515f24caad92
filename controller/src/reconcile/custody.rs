//! Whose hands a release is in, judged from its records and from what status remembers.

use std::time::Duration;

use hrr_crd::status::{Cause, Ledger, Revision};
use hrr_release::Status;
use jiff::Timestamp;

use crate::plan::{Basis, Entry, History};

/// How the records stand to what the operator wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Custody {
    /// There is no release.
    Absent,
    /// The newest record is the revision that we deployed.
    Settled,
    /// It is our attempt, which has not ended.
    Underway,
    /// It is our attempt, which failed.
    Failed,
    /// A release exists that status cannot vouch for: not yet adopted, tampered with, or with its records deleted.
    Unproven,
    /// A CLI is installing, upgrading or rolling back, and has until then.
    Busy(Timestamp),
    /// A CLI has written a revision over ours.
    Overridden,
    /// A CLI is uninstalling, and has until then.
    Uninstalling(Timestamp),
    /// A CLI has uninstalled the release that status remembers.
    Uninstalled,
    /// All records are gone and nobody saw how. Only the objects can tell.
    Vanished,
}

impl Custody {
    /// What a plan made now starts from.
    pub fn basis(self) -> Basis {
        match self {
            Self::Settled => Basis::Deployed,
            Self::Underway | Self::Failed => Basis::Attempt,
            Self::Unproven | Self::Busy(_) | Self::Overridden => Basis::Unproven,
            Self::Absent | Self::Uninstalling(_) | Self::Uninstalled | Self::Vanished => {
                Basis::Nothing
            }
        }
    }
}

/// What there is to go by.
pub struct Evidence<'a> {
    pub history: &'a History,
    pub ledger: &'a Ledger,
    /// The salted digest of the newest record, if it has a number that the ledger knows and can be read.
    pub digest: Option<&'a str>,
    /// Whether a watch saw a CLI uninstall one of the records.
    pub uninstall_seen: bool,
    /// Whether the objects were found to have outlived the records.
    pub survived: bool,
    pub timeout: Duration,
    pub now: Timestamp,
}

/// Whether a record is, unaltered, this revision.
pub fn matches(entry: &Entry, digest: Option<&str>, revision: &Revision) -> bool {
    entry.number == revision.number && digest == Some(&revision.digest)
}

pub fn judge(evidence: &Evidence<'_>) -> Custody {
    let Evidence { history, ledger, digest, now, .. } = *evidence;
    let patience =
        |entry: &Entry| entry.written.saturating_add(evidence.timeout).unwrap_or(Timestamp::MAX);
    let oldest_of_ours =
        ledger.deployed.as_ref().or(ledger.attempt.as_ref()).map(|revision| revision.number);
    // An uninstall that began just before our upgrade marks the revision below it. History kept by an earlier one
    // does not count.
    let since = oldest_of_ours.or(history.newest().map(|newest| newest.number)).unwrap_or_default();
    let mut by_cli = history
        .0
        .iter()
        .rev()
        .filter(|entry| entry.is_uninstalled_by_cli())
        .filter(|entry| entry.number >= since || entry.status == Status::Uninstalling);
    let uninstall = by_cli.next().filter(|entry| {
        let is_stuck = entry.status == Status::Uninstalling && patience(entry) <= now;
        !(is_stuck && (ledger.reclaiming || !ledger.remembers()))
    });
    if let Some(entry) = uninstall.filter(|entry| entry.status == Status::Uninstalling) {
        return Custody::Uninstalling(patience(entry));
    }
    let held = ledger.hold.as_ref().is_some_and(|hold| hold.cause == Cause::Uninstalled);
    if ledger.remembers() && (uninstall.is_some() || evidence.uninstall_seen || held) {
        return Custody::Uninstalled;
    }
    let Some(newest) = history.newest().filter(|newest| newest.status != Status::Uninstalled)
    else {
        return match (ledger.remembers(), evidence.survived) {
            (false, _) => Custody::Absent,
            (true, false) => Custody::Vanished,
            (true, true) => Custody::Unproven,
        };
    };
    let is = |revision: &Option<Revision>| {
        revision.as_ref().is_some_and(|revision| matches(newest, digest, revision))
    };
    match newest.status {
        Status::Failed if is(&ledger.attempt) => return Custody::Failed,
        status if (status.is_pending() || status == Status::Deployed) && is(&ledger.attempt) => {
            return Custody::Underway;
        }
        Status::Deployed if is(&ledger.deployed) && ledger.attempt.is_none() => {
            return Custody::Settled;
        }
        _ => {}
    }
    let known = || ledger.written();
    // Anyone can write the annotation, so it counts only where status has nothing better.
    let is_ours = newest.stage.is_some() && !ledger.remembers()
        || known().any(|revision| revision.uid.as_ref() == Some(&newest.uid));
    if newest.status.is_pending() && !is_ours {
        return if patience(newest) > now {
            Custody::Busy(patience(newest))
        } else {
            Custody::Unproven
        };
    }
    // Helm supersedes a revision only for a later one, so that one was deleted.
    let is_remnant = newest.status == Status::Superseded;
    if is_ours || is_remnant || ledger.reclaiming || !ledger.remembers() {
        Custody::Unproven
    } else {
        Custody::Overridden
    }
}

#[cfg(test)]
mod tests {
    use hrr_crd::status::Hold;
    use hrr_release::Status::*;

    use super::*;
    use crate::plan::Stage;

    const TIMEOUT: Duration = Duration::from_secs(60);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn cli(number: u32, status: Status) -> Entry {
        Entry {
            number,
            status,
            uid: format!("cli-{number}"),
            written: at(1000),
            ..Entry::default()
        }
    }

    fn ours(number: u32, status: Status) -> Entry {
        Entry { uid: format!("ours-{number}"), stage: Some(Stage::Objects), ..cli(number, status) }
    }

    /// Ours, as a CLI's update leaves it.
    fn rewritten(number: u32, status: Status) -> Entry {
        Entry { stage: None, ..ours(number, status) }
    }

    fn stale(entry: Entry) -> Entry {
        Entry { written: at(0), ..entry }
    }

    fn ledger(deployed: Option<u32>, attempt: Option<u32>) -> Ledger {
        let revision = |number| Revision {
            number,
            digest: "right".into(),
            uid: Some(format!("ours-{number}")),
            ..<_>::default()
        };
        Ledger {
            deployed: deployed.map(revision),
            attempt: attempt.map(revision),
            ..Ledger::default()
        }
    }

    fn judged(entries: Vec<Entry>, ledger: &Ledger, digest: &str) -> Custody {
        let history = &History(entries);
        judge(&Evidence {
            history,
            ledger,
            digest: Some(digest),
            uninstall_seen: false,
            survived: false,
            timeout: TIMEOUT,
            now: at(1001),
        })
    }

    #[test]
    fn records_and_ledger_tell_whose_hands_a_release_is_in() {
        let (none, deployed, upgrading) =
            (ledger(None, None), ledger(Some(1), None), ledger(Some(1), Some(2)));
        let reclaiming = Ledger { reclaiming: true, ..deployed.clone() };
        let held = Ledger { hold: Some(Hold::default()), ..deployed.clone() };
        let cases = [
            ("nothing", vec![], &none, Custody::Absent),
            ("kept history of another", vec![cli(3, Uninstalled)], &none, Custody::Absent),
            ("deployed", vec![ours(1, Deployed)], &deployed, Custody::Settled),
            ("after helm test", vec![rewritten(1, Deployed)], &deployed, Custody::Settled),
            ("restored from backup", vec![cli(1, Deployed)], &deployed, Custody::Settled),
            (
                "pending",
                vec![ours(1, Deployed), ours(2, PendingUpgrade)],
                &upgrading,
                Custody::Underway,
            ),
            (
                "done but not reported",
                vec![ours(1, Superseded), ours(2, Deployed)],
                &upgrading,
                Custody::Underway,
            ),
            ("failed", vec![ours(1, Deployed), ours(2, Failed)], &upgrading, Custody::Failed),
            ("attempt's record deleted", vec![ours(1, Deployed)], &upgrading, Custody::Unproven),
            (
                "newest record deleted",
                vec![cli(1, Superseded)],
                &ledger(Some(2), None),
                Custody::Unproven,
            ),
            (
                "annotated like ours",
                vec![ours(1, Deployed), ours(2, Deployed)],
                &deployed,
                Custody::Overridden,
            ),
            ("to adopt", vec![cli(4, Deployed)], &none, Custody::Unproven),
            (
                "CLI at work",
                vec![ours(1, Deployed), cli(2, PendingUpgrade)],
                &deployed,
                Custody::Busy(at(1060)),
            ),
            (
                "CLI died",
                vec![ours(1, Deployed), stale(cli(2, PendingUpgrade))],
                &deployed,
                Custody::Unproven,
            ),
            (
                "CLI upgraded",
                vec![rewritten(1, Superseded), cli(2, Deployed)],
                &deployed,
                Custody::Overridden,
            ),
            (
                "taking it back",
                vec![rewritten(1, Superseded), cli(2, Deployed)],
                &reclaiming,
                Custody::Unproven,
            ),
            (
                "CLI uninstalling",
                vec![rewritten(1, Uninstalling)],
                &deployed,
                Custody::Uninstalling(at(1060)),
            ),
            (
                "CLI uninstalling under our upgrade",
                vec![rewritten(1, Uninstalling), ours(2, PendingUpgrade)],
                &upgrading,
                Custody::Uninstalling(at(1060)),
            ),
            (
                "CLI uninstalling what our upgrade overtook",
                vec![rewritten(1, Uninstalling), ours(2, Deployed)],
                &ledger(Some(2), None),
                Custody::Uninstalling(at(1060)),
            ),
            (
                "stuck uninstall, taken back",
                vec![stale(rewritten(1, Uninstalling))],
                &reclaiming,
                Custody::Unproven,
            ),
            ("kept history", vec![rewritten(1, Uninstalled)], &deployed, Custody::Uninstalled),
            (
                "installed over kept history",
                vec![cli(1, Uninstalled), ours(2, Deployed)],
                &ledger(Some(2), None),
                Custody::Settled,
            ),
            ("uninstall ended", vec![], &held, Custody::Uninstalled),
            ("records gone", vec![], &deployed, Custody::Vanished),
        ];
        for (name, entries, ledger, expected) in cases {
            assert_eq!(judged(entries, ledger, "right"), expected, "{name}");
        }
    }

    #[test]
    fn a_record_with_another_digest_is_never_ours_to_act_on() {
        let deployed = ledger(Some(1), None);
        assert_eq!(judged(vec![ours(1, Deployed)], &deployed, "forged"), Custody::Unproven);
        assert_eq!(
            judged(vec![ours(1, PendingInstall)], &ledger(None, Some(1)), "forged"),
            Custody::Unproven
        );
        assert_eq!(judged(vec![cli(1, Deployed)], &deployed, "reinstalled"), Custody::Overridden);
    }
}
