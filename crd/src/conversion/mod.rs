//! Conversion between the two versions.
//!
//! It works on JSON text, not on the types, for three reasons. Server-side apply sends half-built objects that no
//! schema admits. A newer CRD has fields that this build does not know. And values, however large or deep, are
//! passed along without being parsed. So every JSON object converts, and any v1alpha2 object comes back unchanged.

mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// The `apiVersion` of the short form.
pub const V1ALPHA1: &str = "hrr.dev/v1alpha1";

/// The `apiVersion` of the stored form.
pub const V1ALPHA2: &str = "hrr.dev/v1alpha2";

/// Fields of `spec` that are the same in both versions.
pub(crate) const SHARED: [&str; 7] = [
    "releaseName",
    "targetNamespace",
    "serviceAccountName",
    "values",
    "kubeVersion",
    "apiVersions",
    "suspend",
];

/// Where `extended` holds a source that the flat fields cannot express. No valid resource has one.
pub(crate) const RAW_SOURCE: &str = "rawSource";

/// Why an object was not converted.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One of the versions is not of this build.
    #[error("this version of hrr cannot convert {from:?} to {to:?}")]
    UnknownVersion {
        /// The object's version.
        from: String,
        /// The version asked for.
        to: String,
    },
    /// The input is not a JSON object.
    #[error("not a JSON object: {0}")]
    Json(#[from] serde_json::Error),
}

/// One level of a JSON object.
type Fields = BTreeMap<String, Box<RawValue>>;

/// Converts a HelmRenderedRelease to the given `apiVersion`.
pub fn convert(object: &RawValue, to: &str) -> Result<Box<RawValue>, Error> {
    let mut fields: Fields = serde_json::from_str(object.get())?;
    let from: String = read(&fields, "apiVersion").unwrap_or_default();
    let convert_spec = match (from.as_str(), to) {
        (V1ALPHA1, V1ALPHA2) => nest,
        (V1ALPHA2, V1ALPHA1) => flatten,
        _ if from == to => return Ok(object.to_owned()),
        _ => return Err(Error::UnknownVersion { from, to: to.to_owned() }),
    };
    if let Some(spec) = read(&fields, "spec") {
        write(&mut fields, "spec", &convert_spec(spec)?)?;
    }
    write(&mut fields, "apiVersion", &to)?;
    Ok(to_raw_value(&fields)?)
}

/// A v1alpha2 spec as v1alpha1.
fn flatten(spec: Fields) -> serde_json::Result<Fields> {
    let (mut flat, mut extended): (Fields, Fields) =
        spec.into_iter().partition(|(name, _)| SHARED.contains(&name.as_str()));

    if let Some(policy) = read::<String>(&extended, "crds") {
        write(&mut flat, "skipCrds", &(policy == "Skip"))?;
        if policy == "Skip" || policy == "Upgrade" {
            extended.remove("crds");
        }
    }

    if let Some(raw) = extended.remove("source") {
        let split = source::split(serde_json::from_str(raw.get()).unwrap_or_default());
        for (name, value) in &split.flat {
            write(&mut flat, name, value)?;
        }
        if !split.rest.is_empty() {
            write(&mut extended, "source", &split.rest)?;
        }
        if !split.exact {
            extended.insert(RAW_SOURCE.to_owned(), raw);
        }
    }

    if !extended.is_empty() {
        write(&mut flat, "extended", &extended)?;
    }
    Ok(flat)
}

/// A v1alpha1 spec as v1alpha2. Where the flat fields and `extended` disagree, the flat ones were edited, and win.
fn nest(mut flat: Fields) -> serde_json::Result<Fields> {
    let mut spec: Fields = take(&mut flat, "extended").unwrap_or_default();

    match take(&mut flat, "skipCrds") {
        Some(true) => write(&mut spec, "crds", &"Skip")?,
        Some(false) if !spec.contains_key("crds") => write(&mut spec, "crds", &"Upgrade")?,
        _ => {}
    }

    let flat_source = source::FLAT
        .iter()
        .filter_map(|&name| Some((name.to_owned(), take::<Value>(&mut flat, name)?)));
    let source =
        source::join(&flat_source.collect(), take(&mut spec, "source").unwrap_or_default());
    if let Some(raw) = spec.remove(RAW_SOURCE) {
        spec.insert("source".to_owned(), raw);
    } else if !source.is_empty() {
        write(&mut spec, "source", &source)?;
    }

    spec.extend(flat);
    Ok(spec)
}

/// A field, if it is there and of the expected type.
fn read<T: serde::de::DeserializeOwned>(fields: &Fields, name: &str) -> Option<T> {
    serde_json::from_str(fields.get(name)?.get()).ok()
}

fn take<T: serde::de::DeserializeOwned>(fields: &mut Fields, name: &str) -> Option<T> {
    serde_json::from_str(fields.remove(name)?.get()).ok()
}

fn write(fields: &mut Fields, name: &str, value: &impl Serialize) -> serde_json::Result<()> {
    fields.insert(name.to_owned(), to_raw_value(value)?);
    Ok(())
}
