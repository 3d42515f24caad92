//! What the operator says about a release in events and in its log.

use crate::support::*;

#[test]
fn a_repeated_event_is_a_series_and_each_other_keeps_its_note() {
    let t = Test::new();
    let chart = chart("1.0.0", &[&config_map("app", "{{ .Values.word }}")]);
    let release = t.install("app", &chart, json!({"values": "word: a"}));
    release.wait_ready(1);
    release.change(json!({"values": "word: b"})).wait_ready(2);
    release.change(json!({"values": "word: c"})).wait_ready(3);
    for _ in 0..2 {
        t.delete("ConfigMap", "app");
        t.wait_present("ConfigMap", "app");
    }

    eventually(|| {
        let line = |event: &Value| {
            let count = event["series"]["count"].as_u64().unwrap_or(1);
            format!("{count} {}", event["message"].as_str().unwrap())
        };
        let mut events: Vec<_> = t.list("v1/Event", "").iter().map(line).collect();
        events.sort();
        let deployed =
            (1..=3).map(|number| format!("1 Revision {number} is deployed, with app 1.0.0"));
        let expected: Vec<_> =
            deployed.chain([format!("2 ConfigMap {}/app was deleted", t.ns)]).collect();
        ensure!(events == expected, "the events are {events:?}");
        Ok(())
    });
    let key = format!("{}/app", t.ns);
    let lines = t.operator_log();
    let mut lines = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert!(lines.any(|line| line["reason"] == "Installed" && line["span"]["resource"] == key));
}

#[test]
fn a_resource_with_the_longest_name_still_has_events() {
    let t = Test::new();
    let name = "a".repeat(253);
    let chart = chart("1.0.0", &[&config_map("app", "")]);
    t.install(&name, &chart, json!({"releaseName": "app"})).wait_ready(1);
    eventually(|| {
        let events = t.api().list("v1/Event", "hrr-system", "")?;
        let is_it =
            |event: &Value| event["reason"] == "Installed" && event["related"]["name"] == name;
        ensure!(events.iter().any(is_it), "no event among {events:?}");
        Ok(())
    });
}
