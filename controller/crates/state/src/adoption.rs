//! Whether a release that the ledger does not match may already be what the spec asks for.

use hrr_crd::ledger::{Action, Ledger, Revision};
use hrr_release::Status;

use crate::records::History;

/// The deployed revision, if the newest record is not newer than that. Our record was then altered or deleted, and what
/// is left of the records says nothing.
pub fn lost_revision<'a>(history: &History, ledger: &'a Ledger) -> Option<&'a Revision> {
    ledger
        .deployed()
        .filter(|ours| history.newest().is_none_or(|newest| newest.number <= ours.number))
}

/// The number for a new revision. It is above the deployed one even if that has lost its record.
pub fn next_number(history: &History, ledger: &Ledger) -> u32 {
    history.next_number().max(ledger.deployed().map_or(0, |ours| ours.number.saturating_add(1)))
}

/// The revision that would adopt the release unchanged, if it is worth a render to find out whether that can be.
///
/// `wanted` is a revision of the spec's inputs, and `found_version` the chart's version in the newest record, if that was
/// read. Templates are told the `.Release` that they were told for the revision that is running.
pub fn unchanged_revision(
    history: &History,
    ledger: &Ledger,
    wanted: Revision,
    found_version: Option<&str>,
) -> Option<Revision> {
    let (number, rendered_revision, rendered_upgrade) = if let Some(ours) =
        lost_revision(history, ledger)
    {
        // Deleted records take the salt with them, and then only the objects can tell whether the values are the same.
        let has_salt = history.newest().is_some_and(|newest| newest.salt.is_some());
        let may_be_same =
            if has_salt { ours.inputs == wanted.inputs } else { ours.chart == wanted.chart };
        (may_be_same && ledger.attempt().is_none()).then_some((
            ours.number,
            ours.rendered_revision,
            ours.rendered_upgrade,
        ))?
    } else {
        let is_same_chart = found_version == Some(&wanted.chart.version);
        let running =
            history.newest().filter(|newest| newest.status == Status::Deployed && is_same_chart)?;
        (next_number(history, ledger), running.number, running.number > 1)
    };
    Some(Revision { number, action: Action::Adopt, rendered_revision, rendered_upgrade, ..wanted })
}

#[cfg(test)]
mod tests {
    use hrr_release::Status::*;
    use serde_json::json;

    use super::*;
    use crate::records::Entry;
    use crate::testing::ledger;

    #[test]
    fn only_a_release_that_may_have_the_same_inputs_is_tried_unchanged() {
        let ours = |inputs| json!({"number": 3, "renderedRevision": 2, "inputs": inputs, "chart": {"version": "1"}});
        let record = |number, status, salt: Option<&str>| {
            vec![Entry { number, status, salt: salt.map(Into::into), ..Entry::default() }]
        };
        let (none, same, other) =
            (json!({}), json!({"deployed": ours("same")}), json!({"deployed": ours("other")}));
        let halfway = json!({"deployed": ours("same"), "attempt": {}});
        let cases = [
            ("Helm's", record(4, Deployed, None), &none, Some("1"), Some((5, 4))),
            ("Helm's, of another version", record(4, Deployed, None), &none, Some("2"), None),
            ("Helm's, failed", record(4, Failed, None), &none, Some("1"), None),
            ("written over ours", record(4, Deployed, None), &same, Some("1"), Some((5, 4))),
            ("altered", record(3, Deployed, Some("s")), &same, None, Some((3, 2))),
            ("altered, and new values", record(3, Deployed, Some("s")), &other, None, None),
            ("deleted with its salt", vec![], &other, None, Some((3, 2))),
            ("deleted during an upgrade", vec![], &halfway, None, None),
        ];
        for (name, entries, stored, found_version, expected) in cases {
            let wanted = serde_json::from_value(ours("same")).unwrap();
            let revision = unchanged_revision(
                &History(entries),
                &ledger(stored.clone()),
                wanted,
                found_version,
            );
            assert_eq!(revision.map(|it| (it.number, it.rendered_revision)), expected, "{name}");
        }
    }
}
