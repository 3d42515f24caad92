//! A record as JSON.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::{Hook, Info, Record};

/// The most of a description that is stored.
pub(crate) const DESCRIPTION_BYTES: usize = 4096;

/// How much of the chart is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Whole,
    /// Metadata and default values, which is all that Helm's commands read.
    WithoutFiles,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    name: Cow<'a, str>,
    #[serde(default)]
    namespace: Cow<'a, str>,
    version: u32,
    #[serde(default, deserialize_with = "or_default")]
    info: Cow<'a, Info>,
    #[serde(borrow, default, deserialize_with = "or_default")]
    chart: BTreeMap<Cow<'a, str>, &'a RawValue>,
    #[serde(default)]
    config: Cow<'a, Value>,
    #[serde(default)]
    manifest: Cow<'a, str>,
    #[serde(default, deserialize_with = "or_default")]
    hooks: Cow<'a, [Hook]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    apply_method: Option<Cow<'a, str>>,
}

pub(crate) fn to_json(record: &Record, detail: Detail) -> serde_json::Result<Vec<u8>> {
    let mut chart: BTreeMap<Cow<str>, &RawValue> = serde_json::from_str(record.chart.get())?;
    if detail == Detail::WithoutFiles {
        chart.retain(|member, _| member == "metadata" || member == "values");
    }
    let mut json =
        Vec::with_capacity(record.chart.get().len() + record.manifest.len() * 9 / 8 + 4096);
    let stored = Stored {
        name: record.name.as_str().into(),
        namespace: record.namespace.as_str().into(),
        version: record.version,
        info: Cow::Borrowed(&record.info),
        chart,
        config: Cow::Borrowed(&record.config),
        manifest: record.manifest.as_str().into(),
        hooks: record.hooks.as_slice().into(),
        apply_method: record.apply_method.as_deref().map(Cow::from),
    };
    serde_json::to_writer(&mut json, &stored)?;
    Ok(json)
}

pub(crate) fn from_json(json: &[u8]) -> serde_json::Result<Record> {
    let stored: Stored = serde_json::from_slice(json)?;
    Ok(Record {
        name: stored.name.into_owned(),
        namespace: stored.namespace.into_owned(),
        version: stored.version,
        info: stored.info.into_owned(),
        chart: Arc::from(to_raw_value(&stored.chart)?),
        config: match stored.config.into_owned() {
            Value::Null => Value::Object(serde_json::Map::new()),
            values => values,
        },
        manifest: stored.manifest.into_owned(),
        hooks: stored.hooks.into_owned(),
        apply_method: stored.apply_method.map(Cow::into_owned),
        labels: BTreeMap::new(),
    })
}

/// Go writes an empty list, map or pointer as null.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// An unset time is `""` in Helm 3, absent in Helm 4, and Go's zero time from other users of Helm's library.
pub(crate) fn time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    match or_default::<D, String>(from)?.as_str() {
        "" | "0001-01-01T00:00:00Z" => Ok(None),
        text => text.parse().map(Some).map_err(D::Error::custom),
    }
}

pub(crate) fn description<S: Serializer>(text: &str, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&text[..text.floor_char_boundary(DESCRIPTION_BYTES)])
}
