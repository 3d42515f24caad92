use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn from_yaml(text: &str) -> Result<Values, Error> {
    let mut values = Values::default();
    values.merge_yaml(text.as_bytes()).map(|()| values)
}

#[test]
fn json_gives_the_same_values_as_yaml() {
    let mut values = from_yaml("map: {a: 1, b: 2}").unwrap();
    values.merge_json(&json!({"map": {"b": null}, "big": 1000000})).unwrap();
    assert_eq!(values, from_yaml("map: {a: 1, b: 2}\n---\nmap: {b: null}\nbig: 1000000").unwrap());
    assert_eq!(values.to_json(), json!({"map": {"a": 1, "b": null}, "big": 1000000}));
    assert!(values.merge_json(&json!([1])).is_err());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = from_yaml("a: |\n  x\n  y\n").unwrap();
    for text in [
        "\u{feff}a: |\r\n  x\r\n  y\r\n",
        "a: |\n  x\n  y",
        "\u{feff}---\n# c\n---\na: |\n  x\n  y\n...\n",
    ] {
        assert_eq!(from_yaml(text).unwrap(), clean, "{text:?}");
    }
}

#[test]
fn lines_are_counted_across_documents() {
    let error = from_yaml("a: 1\n---\nb: 2\n---\n- hunter2\n").unwrap_err();
    assert_eq!(error.to_string(), "line 5: the values must be a map of keys to values");
}

#[test]
fn text_set_at_a_path_stays_text() {
    let mut values = Values::default();
    values.set_text(r"db.hosts[1].pass\.word", b"{1,a=b}\\").unwrap();
    values.set_text("port", b"80").unwrap();
    assert_eq!(
        values.to_json(),
        json!({"db": {"hosts": [null, {"pass.word": "{1,a=b}\\"}]}, "port": "80"})
    );
    for path in ["", "a=b", "a,b", "a.", "a[x]", "a[0", "port.a", "db[0]"] {
        assert!(values.set_text(path, b"x").is_err(), "{path}");
    }
}

#[test]
fn errors_and_debug_output_hold_no_value() {
    let mut values = from_yaml("a: hunter2").unwrap();
    let errors = [
        values.set("b=x,hunter2"),
        values.set("a.b=hunter2"),
        values.set("c={hunter2"),
        values.set_json("d=hunter2"),
    ];
    assert!(errors.iter().all(Result::is_err));
    assert!(!format!("{errors:?} {values:?}").contains("hunter2"));
}

#[test]
fn small_texts_cannot_fill_memory() {
    let indexes = "[65536]".repeat(90);
    assert!(
        Values::default()
            .set_text(&format!("a{indexes}"), b"")
            .unwrap_err()
            .to_string()
            .contains("MiB")
    );
    let maps = format!("a: [{}]", "{k: 1},".repeat(60_000));
    assert!(from_yaml(&maps).unwrap_err().to_string().contains("MiB"));
    let document = format!("a: &a [{}]\nb: [{}]\n---\n", "1,".repeat(1000), "*a,".repeat(50));
    assert!(from_yaml(&document.repeat(20)).unwrap_err().to_string().contains("MiB"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_assignment_made_twice_changes_nothing_more(text in r#"([ab.=\[\]{}\\é"1 ]|\[1\]|a=){0,10}"#) {
        for set in [Values::set, Values::set_string, Values::set_json] {
            let mut values = Values::default();
            if set(&mut values, &text).is_ok() {
                let once = values.clone();
                prop_assert!(set(&mut values, &text).is_err() || values == once);
            }
        }
    }
}

#[test]
fn a_file_that_was_converted_twice_reads_as_a_clean_one() {
    for text in ["a: |\r\r\n  x\r\r\n  y\r\r\n", "\u{feff}\u{feff}a: |\n  x\n  y"] {
        let mut values = Values::default();
        values.merge_yaml(text.as_bytes()).unwrap();
        assert_eq!(values.to_json(), serde_json::json!({"a": "x\ny\n"}), "{text:?}");
    }
}
