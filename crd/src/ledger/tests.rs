use serde_json::{Value, json};

use super::*;

const STORED: &str = include_str!("../../../tests/golden/format-1/ledger.json");
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn revision(number: u32, action: Action) -> Revision {
    Revision { number, action, digest: RecordDigest(format!("d{number}")), ..Revision::default() }
}

fn deploy(ledger: &mut Ledger, number: u32, action: Action, may_roll_back: bool) {
    ledger.intend(revision(number, action), NOW);
    ledger.open(&format!("u{number}"));
    ledger.promote(may_roll_back, NOW);
}

#[test]
fn a_stored_ledger_is_read_whole_and_written_back_unchanged() {
    let ledger: Ledger = serde_json::from_str(STORED).unwrap();
    assert_eq!(json!(ledger), serde_json::from_str::<Value>(STORED).unwrap());
    assert!(ledger.deployed().unwrap().was_healthy && ledger.attempt().unwrap().objects_unchanged);
    assert_eq!(ledger.pending_inventory()[0].name, "data");
    assert_eq!(json!(Ledger::default()), json!({}));
}

#[test]
fn what_a_stored_status_says_only_in_words_moves_into_the_ledger() {
    let mut status: Status = serde_json::from_value(json!({
        "crds": [{"name": "a", "message": "left as it is: it belongs to release x/y"}, {"name": "b"},
            {"name": "c", "message": "differs from the chart's"}],
        "plan": {"summary": ["Approval is Manual", "because v1/Node * changed", "change Secret a/b"]},
    }))
    .unwrap();
    for _ in 0..2 {
        status.migrate();
        let expected = json!({"leftCrds": ["a"], "planCauses": ["v1/Node * changed"]});
        assert_eq!(json!(status.ledger), expected);
    }
}

#[test]
fn after_a_crash_an_intent_counts_only_if_its_own_record_exists() {
    let cases = [
        ("written", Some((1, "d1", Some("me"))), true),
        ("not written", None, false),
        ("another revision", Some((2, "d1", Some("me"))), false),
        ("altered", Some((1, "forged", Some("me"))), false),
        ("the same record of another resource", Some((1, "d1", Some("other"))), false),
    ];
    for (name, record, is_attempt) in cases {
        let mut ledger = Ledger::default();
        ledger.bind("me", None);
        ledger.set_pending_inventory(vec![Object::default()]);
        ledger.intend(revision(1, Action::Install), NOW);
        let digest = &RecordDigest(record.map_or("", |(_, digest, _)| digest).into());
        ledger.sync(record.map(|(number, _, claimant)| NewestRecord {
            number,
            digest,
            uid: "u",
            claimant,
        }));
        assert!(ledger.intent().is_none(), "{name}");
        assert_eq!(ledger.wrote("u"), is_attempt, "{name}");
        assert_eq!(ledger.pending_inventory().is_empty(), !is_attempt, "{name}");
    }
}

#[test]
fn the_fallback_is_the_last_revision_that_was_good() {
    let fallback = |ledger: &Ledger| ledger.fallback().map(|revision| revision.number);
    let mut ledger = Ledger::default();
    deploy(&mut ledger, 1, Action::Install, true);
    deploy(&mut ledger, 2, Action::Upgrade, true);
    deploy(&mut ledger, 3, Action::Upgrade, true);
    assert_eq!(fallback(&ledger), Some(1));
    ledger.mark_healthy();
    assert_eq!(fallback(&ledger), None);
    deploy(&mut ledger, 4, Action::Upgrade, true);
    assert_eq!(fallback(&ledger), Some(3));
    deploy(&mut ledger, 5, Action::Rollback, true);
    assert_eq!(fallback(&ledger), None);
    deploy(&mut ledger, 6, Action::Upgrade, false);
    assert_eq!(fallback(&ledger), None);
}

#[test]
fn a_restored_ledger_forgets_its_secrets_and_keeps_its_hold() {
    let mut ledger: Ledger = serde_json::from_str(STORED).unwrap();
    ledger.bind("3c1f0a52", Some(1));
    assert!(ledger.wrote("u4") && ledger.hold().unwrap().generation == Some(7));
    ledger.bind("restored", Some(1));
    assert!(!ledger.wrote("u4") && ledger.hold().unwrap().generation == Some(1));
    ledger.forget();
    let expected = json!({"uid": "restored", "hold": {"cause": "Overridden", "generation": 1}});
    assert_eq!(json!(ledger), expected);
}
