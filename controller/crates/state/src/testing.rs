//! Builders for the case tables.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use hrr_crd::ledger::Ledger;
use hrr_release::{Hook, Phase, Record};
use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// So many seconds after a moment that stays the same.
#[expect(clippy::disallowed_methods, reason = "there is no other way to get an instant")]
pub fn tick(second: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(second)
}

/// A ledger as it would be stored.
pub fn ledger(stored: Value) -> Ledger {
    serde_json::from_value(stored).unwrap()
}

/// A record with a hook for each of these events, whose last run got so far.
pub fn record(hooks: &[(&str, Phase)]) -> Record {
    let hook = |&(event, phase): &(&str, Phase)| {
        let mut hook = Hook { events: vec![event.into()], ..Hook::default() };
        hook.last_run.phase = phase;
        hook
    };
    Record {
        name: "web".into(),
        namespace: "a".into(),
        version: 1,
        info: <_>::default(),
        chart: Box::<RawValue>::default().into(),
        config: Value::Null,
        manifest: String::new(),
        hooks: hooks.iter().map(hook).collect(),
        apply_method: None,
        labels: <_>::default(),
    }
}
