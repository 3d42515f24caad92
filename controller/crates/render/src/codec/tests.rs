use std::time::Duration;

use gotemplate::Budget;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn shown(value: Result<Value>) -> String {
    to_json(&value.unwrap(), JsonStyle::Raw, &Meter::default()).unwrap().to_string()
}

#[test]
fn a_fault_in_json_becomes_output_in_the_words_of_go() {
    for (text, message) in [
        ("", "unexpected end of JSON input"),
        ("{'a': 1}", r"invalid character '\\'' looking for beginning of object key string"),
        ("{} x", "invalid character 'x' after top-level value"),
        ("tru", "invalid character ' ' in literal true (expecting 'e')"),
        ("[1]", "json: cannot unmarshal array into Go value of type map[string]interface {}"),
    ] {
        assert_eq!(
            shown(from_json(text.as_bytes(), &Meter::default())),
            format!(r#"{{"Error":"{message}"}}"#)
        );
    }
}

#[test]
fn json_strings_survive_lone_surrogates_and_stray_bytes() {
    let text = b"\"\\ud83d\\ude00 \\ud83d\\u0041 \xe2\x82\"";
    assert_eq!(shown(parse_json(text, &Meter::default())), "\"😀 \u{fffd}A \u{fffd}\u{fffd}\"");
}

#[test]
fn toml_reads_back() {
    let text = "a = 1\n\"b c\" = [1.5, \"x\\n\", {d = true}]\n\n[[e]]\n  f = 1e+06\n\n[g]\n  [g.h]\n    i = \"\"\n";
    let meter = Meter::default();
    assert_eq!(to_toml(&from_toml(text.as_bytes(), &meter).unwrap(), &meter).unwrap(), text);
}

#[test]
fn deep_nesting_is_a_fault_and_not_a_crash() {
    let (meter, brackets) = (Meter::default(), "[".repeat(100_000));
    assert!(shown(from_json(brackets.as_bytes(), &meter)).contains("may nest"));
    // With no limit on memory, the limits on nesting are what ends these.
    let meter = Meter::new(Budget { bytes: usize::MAX, time: Duration::MAX, ..Budget::default() });
    let dotted = "a.".repeat(70);
    for (toml, message) in [
        (format!("a = {brackets}"), "recurs"),
        (format!("{}a = 1", "a.".repeat(100_000)), "recurs"),
        ("a = {".repeat(100_000), "recurs"),
        (format!("[{dotted}a]\n{dotted}a = {{{dotted}a = 1}}"), "nested more than"),
    ] {
        let found = shown(from_toml(toml.as_bytes(), &meter));
        assert!(
            found.starts_with(r#"{"Error":"toml: line "#) && found.contains(message),
            "{found}"
        );
    }
}

#[test]
fn toml_that_is_too_large_fails_the_render_before_it_is_parsed() {
    let small = Budget { bytes: 1 << 20, ..Budget::default() };
    for (text, budget, message) in [
        (format!("a = '{}'", "x".repeat(1 << 20)), Budget::default(), "at most 1 MiB"),
        (format!("a = [{}]", "{b=1},".repeat(2000)), small, "memory budget"),
    ] {
        let error = from_toml(text.as_bytes(), &Meter::new(budget)).unwrap_err();
        assert!(error.is_over_budget() && error.message().contains(message), "{error}");
    }
}

#[test]
fn every_encoder_stops_at_the_memory_budget() {
    let doubled =
        |inner: Value, _| Value::Map(Map::from_iter([("a", inner.clone()), ("b", inner)]));
    let (value, budget) =
        ((0..60).fold("x".into(), doubled), Budget { bytes: 1 << 20, ..Budget::default() });
    for encode in [to_yaml, to_yaml_pretty, to_toml, |value: &Value, meter: &Meter| {
        to_json(value, JsonStyle::Compact, meter)
    }] {
        assert!(
            encode(&value, &Meter::new(budget)).unwrap_err().message().contains("memory budget")
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_is_accepted_where_serde_accepts_it(text in r#"([\[\]{},: \n"\\01.eé-]|true|null|"k":|\\u00e9){0,10}"#) {
        let ours = parse_json(text.as_bytes(), &Meter::default());
        prop_assert_eq!(ours.is_ok(), serde_json::from_str::<serde_json::Value>(&text).is_ok());
    }

    #[test]
    fn any_toml_gives_a_map(text in r#"(a = )?([\[\]{},.= \n"'\\#a01_:xué+-]|"""|'''|true){0,16}"#) {
        prop_assert!(matches!(from_toml(text.as_bytes(), &Meter::default()), Ok(Value::Map(_))));
    }
}
