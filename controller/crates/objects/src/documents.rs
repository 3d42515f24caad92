//! The objects in a YAML or JSON text, as kubectl and Helm's client read them.

use serde_json::Value;

use crate::json::{self, text};

/// The objects in a text. Helm and kubectl add a missing last line break, which changes a block scalar at the end.
pub fn parse(text: &str) -> Result<Vec<Value>, hrr_render::Error> {
    if !text.ends_with('\n') {
        return parse(&format!("{text}\n"));
    }
    Ok(hrr_render::parse_objects(text)?.into_iter().flat_map(flatten).collect())
}

/// The objects in a document. As in Helm's client, anything with `items` is a list whatever its kind, and an item of
/// a list such as `ConfigMapList` need not repeat its type.
pub fn flatten(mut document: Value) -> Vec<Value> {
    let is_list = match document.get("items") {
        Some(items) => items.is_array() || items.is_null(),
        None => document["kind"] == "List",
    };
    if !is_list {
        return vec![document];
    }
    let Some(Value::Array(items)) = json::remove(&mut document, "items") else { return Vec::new() };
    let kind = text(&document["kind"]);
    let kind = kind.strip_suffix("List").unwrap_or(kind);
    let typed = |mut item: Value| {
        if item.is_object()
            && text(&item["kind"]).is_empty()
            && text(&item["apiVersion"]).is_empty()
        {
            item["kind"] = kind.into();
            item["apiVersion"] = document["apiVersion"].clone();
        }
        item
    };
    items.into_iter().map(typed).flat_map(flatten).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_are_expanded() {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {}});
        let typed = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"data": {}}]});
        assert_eq!(
            flatten(json!({"apiVersion": "v1", "kind": "List", "items": [map, typed]})),
            [map.clone(), map]
        );
        assert!(flatten(json!({"kind": "List", "items": null})).is_empty());
        assert_eq!(flatten(json!({"kind": "AllowList", "spec": {}})).len(), 1);
    }

    #[test]
    fn a_block_of_text_at_the_very_end_has_its_line_feed() {
        assert_eq!(parse("value: |\n  text").unwrap(), [json!({"value": "text\n"})]);
    }
}
