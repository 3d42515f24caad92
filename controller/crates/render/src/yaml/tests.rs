use gotemplate::Meter;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::*;

fn read(text: &str) -> Result<Json, Error> {
    Document::parse(text.as_bytes())?.root().to_json()
}

fn pretty(value: &Json) -> String {
    emit(&crate::json::serde_to_value(value), Dialect::Pretty, &Meter::default()).unwrap()
}

#[test]
fn scalars_have_their_yaml_1_1_meaning() {
    let read = read(
        "[yes, Off, ~, 0755, 089, 0x1F, 1_000, 1e3, 1:30, 2024-01-02, '1', !!str 1, 9007199254740993]",
    );
    let meant = json!([
        true,
        false,
        null,
        493,
        89,
        31,
        1000,
        1000,
        "1:30",
        "2024-01-02",
        "1",
        "1",
        9007199254740993_i64
    ]);
    assert_eq!(read.unwrap(), meant);
}

#[test]
fn a_merge_overwrites_keys_above_it_and_its_first_map_wins() {
    let text = "a: 0\n<<: [{a: 1, b: 1}, {b: 2, c: 2}]\nc: 3\nn: 4\n";
    assert_eq!(read(text).unwrap(), json!({"a": 1, "b": 1, "c": 3, "false": 4}));
}

#[test]
fn reading_stops_where_the_top_node_ends() {
    assert_eq!(read("  a: 1\nb: 2\n").unwrap(), json!({"a": 1}));
    assert_eq!(read("&x {a: 1}\nb: 2\n").unwrap(), json!({"a": 1}));
}

#[test]
fn an_error_has_the_line_and_none_of_the_text() {
    for (text, line) in [
        ("a: 1\nb: *hunter2\n", 2),
        ("a: 1\nb: @hunter2\n", 2),
        ("a: 1\nhunter2\nb: 2\n", 2),
        ("a:\n\tb: hunter2\n", 2),
        ("a: 1\n\nb: hunter2: x\n", 3),
        ("a: !!int hunter2\n", 1),
        ("a: 1\nb: {{ hunter2 }}\n", 2),
        ("a: 1\r\nb: hunter2\u{1}\r\n", 2),
        ("a: 1\nb: .inf\n", 2),
        ("a: &hunter2 [*hunter2]\n", 1),
    ] {
        let error = read(text).unwrap_err();
        assert_eq!(error.0.line, line, "{text}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn a_tab_is_named_as_the_cause() {
    for text in ["a:\n\tb: 1", "a: 1\n\tb: 1", "a: |\n\tb"] {
        assert!(read(text).unwrap_err().to_string().contains("tab"), "{text}");
    }
}

#[test]
fn templates_get_the_wording_of_go() {
    for (text, message) in [
        ("a: b: c", "yaml: mapping values are not allowed in this context"),
        ("a: [1", "yaml: line 1: did not find expected ',' or ']'"),
        ("a: 1\nb\n", "yaml: line 3: could not find expected ':'"),
        ("a: [*x, 1]", "yaml: unknown anchor 'x' referenced"),
    ] {
        assert_eq!(read(text).unwrap_err().as_in_go(text.as_bytes()), message);
    }
}

#[test]
fn nesting_is_bounded_in_every_style() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(read(&nested(MAX_DEPTH)).is_ok());
    let through_aliases = format!("- &a {}\n- [[*a]]", nested(MAX_DEPTH - 1));
    for text in [
        nested(100_000),
        "- ".repeat(100_000),
        "? ".repeat(100_000),
        "[a: ".repeat(100_000),
        through_aliases,
    ] {
        assert!(read(&text).unwrap_err().0.problem.contains("nested more than"), "{text:.20}");
    }
}

#[test]
fn alias_expansion_is_bounded() {
    let doubling: String = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert!(
        read(&format!("- &a0 x\n{doubling}")).unwrap_err().0.problem.contains("excessive aliasing")
    );
    let repeats = format!("- &a {}\n{}", "x".repeat(1 << 20), "- *a\n".repeat(100));
    assert!(read(&repeats).unwrap_err().0.problem.contains("MiB"));
}

#[test]
fn the_two_emitters_lay_out_as_helm_does() {
    let long = format!("{} tail", "w".repeat(80));
    let value =
        json!({"a10": [1e6, "on", "😀"], "a2": {"_": long}, "B": "x\n\n", "9": [[], {"k": null}]});
    let (head, tail) = ("\"9\":\n", "B: |+\n  x\n\na2:\n  _: ");
    let folded = long.replace(' ', "\n    ");
    assert_eq!(
        to_yaml(&value),
        format!(
            "{head}- []\n- k: null\n{tail}{folded}\na10:\n- 1000000\n- \"on\"\n- \"\\U0001F600\""
        )
    );
    assert_eq!(
        pretty(&value),
        format!(
            "{head}  - []\n  - k: null\n{tail}{long}\na10:\n  - 1e+06\n  - \"on\"\n  - \"\\U0001F600\""
        )
    );
}

fn any_json() -> impl Strategy<Value = Json> {
    let text = || {
        prop_oneof![
            "[a-c0-9 :#'\"\\\\\n\t.,&*!|>_é😀-]{0,12}",
            "[ab ]{70,140}",
            "(yes|~|0x1|1e3|1:30|---|)"
        ]
    };
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        text().prop_map(Json::from)
    ];
    leaf.prop_recursive(4, 24, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Json::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back(value in any_json()) {
        prop_assert_eq!(read(&(to_yaml(&value) + "\n")), Ok(value.clone()));
        let json = crate::json::emit(&crate::json::serde_to_value(&value), crate::json::Style::Pretty, &Meter::default()).unwrap();
        prop_assert_eq!(serde_json::from_str::<Json>(&json).unwrap(), value);
    }

    #[test]
    fn any_text_gives_a_value_or_a_line_within_it(text in "([ \t\r\n:,#&*!|>'\"%\\\\?\\[\\]{}a1é\u{85}\u{2028}\u{2027}-]|- |: |\n  |---|<<){0,30}") {
        match read(&text) {
            Ok(value) => prop_assert!(!to_yaml(&value).is_empty()),
            Err(error) => prop_assert!((1..=text.matches(quote::is_break).count() + 1).contains(&error.0.line)),
        }
    }

    #[test]
    fn sorting_keys_loses_none(keys in prop::collection::btree_set("[0-9ab_]{1,4}", 0..60)) {
        let mut entries: Vec<_> = keys.iter().map(|key| (key.as_str(), ())).collect();
        order::sort(&mut entries, Dialect::Standard);
        entries.sort_unstable();
        prop_assert!(entries.iter().map(|(key, ())| key).eq(&keys));
    }
}
