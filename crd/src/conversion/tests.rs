use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use super::*;
use crate::definition;

fn converted(spec: &Value, from: &str, to: &str) -> Value {
    let rest = json!({"kind": crate::KIND, "metadata": {"name": "a"}, "status": {"revision": 2}});
    let mut object = rest.clone();
    object["apiVersion"] = from.into();
    object["spec"] = spec.clone();
    let raw = convert(&to_raw_value(&object).unwrap(), to).unwrap();
    let mut object: Map<String, Value> = serde_json::from_str(raw.get()).unwrap();
    assert_eq!(object.remove("apiVersion").unwrap(), to);
    let spec = object.remove("spec").unwrap();
    assert_eq!(Value::Object(object), rest);
    spec
}

fn up(spec: &Value) -> Value {
    converted(spec, V1ALPHA1, V1ALPHA2)
}

fn down(spec: &Value) -> Value {
    converted(spec, V1ALPHA2, V1ALPHA1)
}

fn spec_schema(version: usize) -> Value {
    definition::crd()["spec"]["versions"][version]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone()
}

/// Whether the API server would keep all of a value.
fn survives_pruning(value: &Value, schema: &Value) -> bool {
    match value {
        _ if schema["x-kubernetes-preserve-unknown-fields"] == true => true,
        Value::Object(fields) => fields.iter().all(|(name, value)| {
            schema["properties"].get(name).is_some_and(|schema| survives_pruning(value, schema))
        }),
        Value::Array(items) => items.iter().all(|item| survives_pruning(item, &schema["items"])),
        _ => true,
    }
}

/// Any JSON, with keys that conversion gives meaning to.
fn any_json() -> BoxedStrategy<Value> {
    let key = prop::sample::select(vec![
        "source",
        "repository",
        "oci",
        "git",
        "url",
        "chart",
        "path",
        "version",
        "digest",
        "crds",
        "values",
        "extended",
        "repoURL",
        "skipCrds",
        "other",
    ]);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "(Skip|Upgrade|oci://a|sha256:a|\\PC{0,6})".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            6 => prop::collection::vec((key.clone(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
    .boxed()
}

/// Values of a schema, so that a new field is covered as soon as it is added.
fn instance(schema: &Value) -> BoxedStrategy<Value> {
    if let Some(choices) = schema["enum"].as_array() {
        return prop::sample::select(choices.clone()).boxed();
    }
    match (schema["type"].as_str().unwrap(), schema["properties"].as_object()) {
        ("string", _) => "(\\PC|[ \n#]){0,12}".prop_map(Value::from).boxed(),
        ("boolean", _) => any::<bool>().prop_map(Value::from).boxed(),
        ("integer", _) => (0..100).prop_map(Value::from).boxed(),
        ("array", _) => {
            prop::collection::vec(instance(&schema["items"]), 0..3).prop_map(Value::from).boxed()
        }
        (_, None) => any_json().prop_map(|value| json!({"a": value})).boxed(),
        (_, Some(properties)) => {
            let field = |(name, field): (&String, &Value)| {
                let entry = (Just(name.clone()), instance(field));
                let required =
                    schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
                if required {
                    entry.prop_map(Some).boxed()
                } else {
                    prop::option::of(entry).boxed()
                }
            };
            let fields: Vec<_> = properties.iter().map(field).collect();
            fields.prop_map(|fields| fields.into_iter().flatten().collect()).boxed()
        }
    }
}

/// Specs that v1alpha2's rules about sources admit.
fn valid_v1alpha2() -> impl Strategy<Value = Value> {
    let mut schema = spec_schema(1);
    let kinds = ["repository", "oci", "git"];
    schema["properties"]["source"]["required"] = json!(kinds);
    (instance(&schema), 0..3_usize).prop_map(move |(mut spec, kept)| {
        let source = spec["source"].as_object_mut().unwrap();
        source.retain(|name, _| !kinds.contains(&name.as_str()) || name == kinds[kept]);
        let fields = &mut source[kinds[kept]];
        fields["url"] =
            format!("{}://{}", if kept == 1 { "oci" } else { "https" }, fields["url"]).into();
        spec
    })
}

/// Specs that a person writes in v1alpha1.
fn valid_v1alpha1() -> impl Strategy<Value = Value> {
    let mut schema = spec_schema(0);
    schema["properties"].as_object_mut().unwrap().remove("extended");
    schema["required"] = json!(["repoURL", "chart", "path"]);
    (instance(&schema), 0..4_usize).prop_map(|(mut spec, form)| {
        let (scheme, kept) =
            [("https", "chart"), ("https", "path"), ("oci", "chart"), ("oci", "")][form];
        spec["repoURL"] = format!("{scheme}://{}/", spec["repoURL"]).into();
        spec.as_object_mut()
            .unwrap()
            .retain(|name, _| !["chart", "path"].contains(&name.as_str()) || name == kept);
        spec
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 200, ..Default::default() })]

    #[test]
    fn v1alpha2_comes_back_unchanged_and_fits_the_v1alpha1_schema(spec in valid_v1alpha2()) {
        thread_local!(static SCHEMA: Value = spec_schema(0));
        let flat = down(&spec);
        prop_assert!(SCHEMA.with(|schema| survives_pruning(&flat, schema)), "{flat}");
        prop_assert!(flat["extended"].get(RAW_SOURCE).is_none(), "{flat}");
        prop_assert_eq!(up(&flat), spec);
    }

    #[test]
    fn v1alpha1_comes_back_unchanged_and_fits_the_v1alpha2_schema(flat in valid_v1alpha1()) {
        thread_local!(static SCHEMA: Value = spec_schema(1));
        let spec = up(&flat);
        prop_assert!(SCHEMA.with(|schema| survives_pruning(&spec, schema)), "{spec}");
        prop_assert_eq!(down(&spec), flat);
    }

    #[test]
    fn the_types_change_nothing(spec in valid_v1alpha2()) {
        let typed: crate::Spec = serde_json::from_value(spec.clone()).unwrap();
        prop_assert_eq!(serde_json::to_value(typed).unwrap(), spec);
    }

    #[test]
    fn any_json_converts_and_a_stored_spec_survives(spec in any_json(), source in any_json()) {
        up(&spec);
        for spec in [spec, json!({"source": source})] {
            prop_assert_eq!(up(&down(&spec)), spec);
        }
    }
}

#[test]
fn each_flat_form_names_its_kind_of_source() {
    let cases = [
        (
            json!({"repoURL": "https://r", "chart": "c", "targetRevision": "1.x", "skipCrds": true}),
            json!({"source": {"repository": {"url": "https://r", "chart": "c", "version": "1.x"}}, "crds": "Skip"}),
        ),
        (
            json!({"repoURL": "https://r", "path": "p", "targetRevision": "main", "skipCrds": false}),
            json!({"source": {"git": {"url": "https://r", "path": "p", "revision": "main"}}, "crds": "Upgrade"}),
        ),
        (
            json!({"repoURL": "oci://r", "chart": "c", "targetRevision": "1.0.0"}),
            json!({"source": {"oci": {"url": "oci://r", "chart": "c", "version": "1.0.0"}}}),
        ),
        (
            json!({"repoURL": "oci://r/c", "extended": {"source": {"oci": {"digest": "sha256:0"}}}}),
            json!({"source": {"oci": {"url": "oci://r/c", "digest": "sha256:0"}}}),
        ),
        (
            json!({"repoURL": "https://r", "extended": {"source": {"git": {}}, "timeout": "1m"}}),
            json!({"source": {"git": {"url": "https://r"}}, "timeout": "1m"}),
        ),
    ];
    for (flat, nested) in cases {
        assert_eq!(up(&flat), nested);
        assert_eq!(down(&nested), flat);
    }
}

#[test]
fn an_edit_of_the_flat_fields_wins_over_what_was_carried() {
    let source = json!({"oci": {"url": "oci://r/c", "plainHTTP": true}, "interval": "1h"});
    let mut flat = down(&json!({"source": source, "crds": "CreateOnly"}));
    flat["repoURL"] = "https://r".into();
    flat["chart"] = "c".into();
    flat["skipCrds"] = true.into();
    let source = json!({"repository": {"url": "https://r", "chart": "c"}, "interval": "1h"});
    assert_eq!(up(&flat), json!({"source": source, "crds": "Skip"}));
}

#[test]
fn values_pass_through_as_text_at_any_depth() {
    let values = format!("{}1.50{}", r#"{"a":"#.repeat(5000), "}".repeat(5000));
    let text = format!(r#"{{"apiVersion":"{V1ALPHA2}","spec":{{"valuesObject":{values}}}}}"#);
    let flat = convert(&RawValue::from_string(text.clone()).unwrap(), V1ALPHA1).unwrap();
    assert_eq!(convert(&flat, V1ALPHA2).unwrap().get(), text);
}

#[test]
fn an_unknown_version_is_refused() {
    let object = to_raw_value(&json!({"apiVersion": V1ALPHA2})).unwrap();
    let error = convert(&object, "hrr.dev/v1").unwrap_err().to_string();
    assert_eq!(error, r#"this version of hrr cannot convert "hrr.dev/v1alpha2" to "hrr.dev/v1""#);
}
