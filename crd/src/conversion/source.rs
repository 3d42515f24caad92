//! `spec.source` as v1alpha1's four flat fields, and back.
//!
//! To find the fields that an apply drops, the API server converts the object with and without them and keeps the
//! paths that both results have. While an apply changes the kind of source, the first of these has two kinds. Both
//! directions therefore keep the paths of every kind present instead of choosing one.

use serde_json::{Map, Value};

type Object = Map<String, Value>;

/// The v1alpha1 fields that describe the source.
pub(super) const FLAT: [&str; 4] = ["repoURL", "chart", "path", "targetRevision"];

/// For each kind of source, its fields and their flat names.
const KINDS: [(&str, [(&str, &str); 3]); 3] = [
    ("repository", [("url", "repoURL"), ("chart", "chart"), ("version", "targetRevision")]),
    ("oci", [("url", "repoURL"), ("chart", "chart"), ("version", "targetRevision")]),
    ("git", [("url", "repoURL"), ("path", "path"), ("revision", "targetRevision")]),
];

pub(super) struct Split {
    pub flat: Object,
    /// What goes in `extended.source`.
    pub rest: Object,
    /// Whether [`join`] gives the source back.
    pub exact: bool,
}

pub(super) fn split(source: Object) -> Split {
    let mut flat = Object::new();
    let mut rest = source.clone();
    for (kind, names) in KINDS {
        let Some(Value::Object(fields)) = rest.get_mut(kind) else { continue };
        // A Git source without a path leaves an empty entry, which tells it from a forgotten chart.
        let needs_entry = kind == "git" && !fields.contains_key("path");
        flat.extend(
            names.iter().filter_map(|&(name, flat_name)| {
                Some((flat_name.to_owned(), fields.remove(name)?))
            }),
        );
        if fields.is_empty() && !needs_entry {
            rest.remove(kind);
        }
    }
    let exact = !source.is_empty() && join(&flat, rest.clone()) == source;
    if !exact && let Some(url) = flat.get_mut("repoURL") {
        // The flat fields cannot hold this source exactly. The URL is left empty, or the URL of one kind of source
        // would decide how the fields of another kind are read.
        *url = "".into();
    }
    Split { flat, rest, exact }
}

pub(super) fn join(flat: &Object, mut source: Object) -> Object {
    if flat.is_empty() {
        return source;
    }
    let url = flat.get("repoURL").and_then(Value::as_str).unwrap_or_default();
    let registry = url.starts_with("oci://");
    let repository = flat.contains_key("chart") && !registry;
    let git_root = !repository && !registry && (!url.is_empty() || source.contains_key("git"));
    let git = flat.contains_key("path") || git_root;
    let oci = registry || !(repository || git);

    for ((kind, names), present) in KINDS.into_iter().zip([repository, oci, git]) {
        let carried = source.remove(kind);
        if !present {
            continue;
        }
        let mut fields =
            if let Some(Value::Object(fields)) = carried { fields } else { Object::new() };
        fields.extend(names.iter().filter_map(|&(name, flat_name)| {
            Some((name.to_owned(), flat.get(flat_name)?.clone()))
        }));
        source.insert(kind.to_owned(), fields.into());
    }
    source
}
