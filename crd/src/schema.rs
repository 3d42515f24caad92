//! The OpenAPI schemas of the two versions: derived from the types, then given their [`rules`].

use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::conversion::{RAW_SOURCE, SHARED};
use crate::{rules, v1alpha1, v1alpha2};

pub(crate) fn v1alpha2() -> Value {
    let mut root = derived::<v1alpha2::HelmRenderedRelease>();
    rules::v1alpha2(&mut root);
    root
}

pub(crate) fn v1alpha1() -> Value {
    let mut root = derived::<v1alpha1::HelmRenderedRelease>();
    let mut stored = field(&mut v1alpha2(), "spec").take();
    let spec = field(&mut root, "spec");
    for name in SHARED {
        replace_keeping_description(field(spec, name), field(&mut stored, name).clone());
    }
    replace_keeping_description(field(spec, "extended"), extended(stored));
    rules::v1alpha1(&mut root);
    root
}

/// What conversion carries of a v1alpha2 spec. It has a schema so that nothing invalid is stored by way of it.
fn extended(mut spec: Value) -> Value {
    retain(&mut spec, |name| !SHARED.contains(&name));
    retain(field(&mut spec, "source"), |name| name != "repository");
    retain(field(&mut spec, "source.oci"), |name| !["url", "chart", "version"].contains(&name));
    *field(&mut spec, "source.git") =
        json!({"type": "object", "description": "Marks a Git source that has no path."});
    field(&mut spec, "source")["description"] =
        "The settings of the source that have no flat field.".into();
    field(&mut spec, "crds")["enum"] = json!(["CreateOnly"]);
    let raw = field(&mut spec, RAW_SOURCE);
    *raw = opaque_object(&mut SchemaGenerator::default()).to_value();
    raw["description"] =
        "Used by the API server in the middle of an apply, and never stored.".into();
    spec
}

/// Keeps some fields of an object, and drops the rules that speak of the object as a whole.
fn retain(schema: &mut Value, keep: impl Fn(&str) -> bool) {
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|name, _| keep(name));
    }
    remove(schema, &["required", "x-kubernetes-validations"]);
}

fn replace_keeping_description(schema: &mut Value, mut with: Value) {
    with["description"] = schema["description"].take();
    *schema = with;
}

fn derived<K: CustomResourceExt>() -> Value {
    let mut root = json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    tidy(&mut root);
    let status = field(&mut root, "status");
    status["description"] = "What the operator reports about the release.".into();
    // Status has one writer. Tracking who owns each field only slows the server's every write.
    status["x-kubernetes-map-type"] = "atomic".into();
    root
}

/// Removes what would make the server store something other than what was written, or warn about the CRD.
fn tidy(schema: &mut Value) {
    remove(schema, &["default", "nullable", "title"]);
    if schema["format"].as_str().is_some_and(|format| format.starts_with("uint")) {
        schema["format"] = "int64".into();
    }
    let Value::Object(keywords) = schema else { return };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("description", Value::String(text)) => {
                *text = text
                    .split("\n\n")
                    .map(|lines| lines.replace('\n', " "))
                    .collect::<Vec<_>>()
                    .join("\n\n");
            }
            // The server prints 0 for 0.0, and a GitOps tool would see a difference.
            ("minimum" | "maximum", bound) => {
                *bound = json!(bound.as_f64().map(|bound| bound as i64))
            }
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}

fn remove(schema: &mut Value, keywords: &[&str]) {
    if let Some(schema) = schema.as_object_mut() {
        schema.retain(|keyword, _| !keywords.contains(&keyword.as_str()));
    }
}

/// The schema of the field at a dotted path. A wrong path leaves a field with no type, which a test refuses.
pub(crate) fn field<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(schema, |schema, name| &mut schema["properties"][name])
}

/// An object with any content. It is atomic because server-side apply otherwise stores null for an emptied map.
pub(crate) fn opaque_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        let schema = schema.get("items").unwrap_or(schema);
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            let text = field["description"].as_str().unwrap_or_default();
            let mut choices =
                field["enum"].as_array().into_iter().flatten().flat_map(Value::as_str);
            let is_internal = path.contains(".conditions.");
            let lacks_a_choice = !is_internal && choices.any(|choice| !text.contains(choice));
            if !field["type"].is_string() || text.is_empty() || lacks_a_choice {
                found.push(path.clone());
            }
            undescribed(field, &path, found);
        }
    }

    #[test]
    fn every_field_has_a_type_and_text_for_kubectl_explain() {
        let mut found = Vec::new();
        undescribed(&v1alpha1(), "v1alpha1", &mut found);
        undescribed(&v1alpha2(), "v1alpha2", &mut found);
        assert_eq!(found, [""; 0]);
    }
}
