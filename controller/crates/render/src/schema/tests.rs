use std::time::Duration;

use crate::Budget;
use crate::testing::{CHART_YAML, chart, render_with};

/// The error for these values, or nothing.
fn complaint(schema: &str, values: &str) -> String {
    let chart =
        chart(&[("values.schema.json", schema), ("schemas/name.json", r#"{"type": "string"}"#)]);
    let budget = Budget { steps: 1_000_000, time: Duration::MAX, ..Budget::default() };
    let error = render_with(&chart, values, |request| request.budget = budget).err();
    error.map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn problems_name_the_key_and_never_the_value() {
    let schema = r#"{"required": ["host"], "additionalProperties": false, "properties": {"global": {},
        "mode": {"enum": ["a", "b"]}, "users": {"items": {"pattern": "^[\\w-.]{8}$"}}, "port": {"type": "integer"}}}"#;
    let values = "c: {mode: hunter2, users: [hunter2], port: hunter2, extra: hunter2}";
    let chart =
        chart(&[("charts/c/Chart.yaml", CHART_YAML), ("charts/c/values.schema.json", schema)]);
    let expected = r#"the values do not meet values.schema.json:
  .Values.c.host is required
  .Values.c.extra is not allowed
  .Values.c.mode must be one of "a", "b"
  .Values.c.port must be integer, not string
  .Values.c.users[0] must match ^[\w-.]{8}$"#;
    assert_eq!(render_with(&chart, values, |_| {}).unwrap_err().to_string(), expected);
    assert!(render_with(&chart, values, |request| request.skip_schema_validation = true).is_ok());
}

#[test]
fn references_reach_only_the_host_and_the_chart() {
    let refer = |address: &str| format!(r#"{{"properties": {{"v": {{"$ref": "{address}"}}}}}}"#);
    for (address, good, bad) in [
        ("https://schemas.example/port.json#/$defs/port", "v: 80", "v: 70000"),
        ("schemas/name.json", "v: a", "v: 1"),
        ("../../schemas/name.json", "v: a", "v: 1"),
    ] {
        assert_eq!(complaint(&refer(address), good), "");
        assert!(complaint(&refer(address), bad).contains(".Values.v must be"), "{address}");
    }
    let on_this_machine = format!("file://{}/Cargo.toml", env!("CARGO_MANIFEST_DIR"));
    assert!(complaint(&refer(&on_this_machine), "").contains("the chart has no such file"));
    assert!(complaint(&refer("https://schemas.example/other.json"), "").contains("not served"));
    assert_eq!(
        complaint(r#"{"$defs": {"unused": {"$ref": "https://schemas.example/other.json"}}}"#, ""),
        ""
    );
}

#[test]
fn a_broken_reference_counts_where_helm_resolves_it() {
    let draft =
        r#""$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"d": true}"#;
    for (keywords, is_resolved) in [
        (r##""then": BROKEN"##, false),
        (r##""if": true, "else": BROKEN"##, false),
        (r##""$ref": "#/definitions/d", "not": BROKEN"##, false),
        (r##""$ref": "#/definitions/d", "if": {}, "else": BROKEN"##, true),
    ] {
        let schema =
            format!("{{{draft}, {keywords}}}").replace("BROKEN", r##"{"$ref": "#/nowhere"}"##);
        assert_eq!(complaint(&schema, "").contains("cannot follow"), is_resolved, "{keywords}");
    }
}

#[test]
fn ids_and_anchors_are_followed() {
    let schema = r##"{"$id": "https://example.com/strict", "$dynamicAnchor": "node", "$ref": "tree", "unevaluatedProperties": false,
        "$defs": {"tree": {"$id": "tree", "$dynamicAnchor": "node", "$defs": {"n": {"$anchor": "n", "type": "number"}},
            "properties": {"size": {"$ref": "#n"}, "kids": {"items": {"$dynamicRef": "#node"}}}}}}"##;
    assert_eq!(complaint(schema, "kids: [{size: 1}]"), "");
    assert!(complaint(schema, "kids: [{size: x}]").contains(".Values.kids[0].size must be number"));
    assert!(complaint(schema, "kids: [{sise: 1}]").contains(".Values.kids[0].sise is not allowed"));
}

#[test]
fn an_old_id_may_repeat_unless_it_is_an_anchor() {
    for (id, beside, is_accepted) in
        [("#/properties/a", "", true), ("#a", r##", "$ref": "#""##, true), ("#a", "", false)]
    {
        let schema = format!(
            r#"{{"$schema": "http://json-schema.org/draft-07/schema#",
                "properties": {{"a": {{"$id": "{id}"}}, "b": {{"$id": "{id}"{beside}}}}}}}"#
        );
        assert_eq!(complaint(&schema, "").is_empty(), is_accepted, "{schema}");
    }
}

#[test]
fn references_cannot_loop_or_double_without_end() {
    assert!(complaint(r##"{"$ref": "#"}"##, "").contains("form a loop"));
    let level = |n: usize| {
        format!(
            r##""d{n}": {{"allOf": [{0}, {0}]}},"##,
            format_args!(r##"{{"$ref": "#/$defs/d{}"}}"##, n + 1)
        )
    };
    let doubling = format!(
        r##"{{"$ref": "#/$defs/d0", "$defs": {{{} "d60": true}}}}"##,
        (0..60).map(level).collect::<String>()
    );
    assert!(complaint(&doubling, "").contains("work budget"));
    assert!(
        complaint(r#"{"$schema": "file:///values.schema.json"}"#, "")
            .contains("more than 64 documents")
    );
}

#[test]
fn a_metaschema_is_loaded_once() {
    let uses = [r#"{"$schema": "urn:x"}"#; 100].join(",");
    assert_eq!(complaint(&format!(r#"{{"allOf": [{uses}]}}"#), ""), "");
}

#[test]
fn a_faulty_schema_is_reported_with_the_place() {
    assert!(
        complaint(r#"{"properties": {"a": {"required": true}}}"#, "")
            .ends_with("/properties/a/required: must be an array")
    );
    assert!(complaint("{\n\"a\": 1,\n}", "").contains("line 3"));
}

#[test]
fn a_malformed_keyword_is_refused_where_the_draft_knows_it() {
    let drafts = ["draft-04", "draft-07", "draft/2019-09", "draft/2020-12"];
    for (keyword, refused) in [
        (r#""$anchor": "_a""#, [false, false, true, false]),
        (r#""$anchor": "a:b""#, [false, false, false, true]),
        (r#""$dynamicAnchor": 1"#, [false, false, false, true]),
        (r#""$recursiveAnchor": true"#, [false, false, false, true]),
        (r#""$recursiveRef": 1"#, [false, false, true, true]),
        (r#""$vocabulary": {"a": true}"#, [false, false, true, true]),
        (r#""contentSchema": {"type": 1}"#, [false, false, true, true]),
        (r#""$id": "%""#, [false, true, true, true]),
        (r#""$ref": "%""#, [false, true, true, true]),
        (r#""$schema": "a""#, [true; 4]),
        (r#""exclusiveMinimum": true"#, [true; 4]),
    ] {
        let found = drafts.map(|draft| {
            let start = format!(r#""$schema": "http://json-schema.org/{draft}/schema""#);
            !complaint(&format!(r#"{{{start}, "definitions": {{"p": {{{keyword}}}}}}}"#), "")
                .is_empty()
        });
        assert_eq!(found, refused, "{keyword}");
    }
}

#[test]
fn a_pattern_may_count_unicode_classes() {
    let schema = r#"{"properties": {"v": {"pattern": "^[\\p{L}\\p{Z}\\p{N}_.:/=+\\-@]{0,256}$"}}}"#;
    assert_eq!(complaint(schema, "v: cost centre 7"), "");
    assert_eq!(complaint(schema, "v: Größe 7"), "");
    assert!(complaint(schema, "v: a!").contains(".Values.v must match"));
}
