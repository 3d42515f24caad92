//! Decoding of `valuesObject`, the one field whose depth a user chooses.
//!
//! The API server stores thousands of levels, while the JSON decoder gives up on a whole list at 128. So values that
//! are too deep decode as a marker, which fails only the release that has them.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 100;

/// Stands in for values that nest too deeply. It is not an object, so it cannot be mistaken for values.
const MARKER: &str = "nested too deeply";

/// `valuesObject` has more levels than the operator reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.valuesObject is nested more than {MAX_DEPTH} levels deep")]
pub struct TooDeep;

pub(super) fn bounded<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    let cut = Cell::new(false);
    let value = Level { depth: 0, cut: &cut }.deserialize(deserializer)?;
    Ok(if cut.get() { Some(MARKER.into()) } else { Some(value).filter(|value| !value.is_null()) })
}

pub(super) fn was_cut(values: &Value) -> bool {
    values == MARKER
}

#[derive(Clone, Copy)]
struct Level<'a> {
    depth: usize,
    cut: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for Level<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            self.cut.set(true);
            // The parser skips a value without recursion, however deep it is.
            return deserializer.deserialize_ignored_any(IgnoredAny).map(|_| Value::Null);
        }
        deserializer.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> Visitor<'de> for Level<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key()? {
            map.insert(key, entries.next_value_seed(self)?);
        }
        Ok(Value::Object(map))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::TooDeep;
    use crate::HelmRenderedRelease;

    fn with_values(values: &str) -> String {
        format!(r#"{{"metadata":{{}},"spec":{{"valuesObject":{values},"suspend":true}}}}"#)
    }

    #[test]
    fn deep_values_fail_their_own_release_and_no_other() {
        let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        let list =
            format!("[{}]", [100, 101, 9000].map(|depth| with_values(&nested(depth))).join(","));
        let list: Vec<HelmRenderedRelease> = serde_json::from_str(&list).unwrap();
        assert_eq!(list[0].values_object().unwrap().unwrap().to_string(), nested(100));
        assert_eq!(list[1].values_object(), Err(TooDeep));
        assert_eq!(list[2].values_object(), Err(TooDeep));
        assert!(list.iter().all(HelmRenderedRelease::suspend));
    }

    #[test]
    fn values_of_every_type_decode_unchanged() {
        let values = json!({"a": [null, true, -1, i64::MAX, 0.1, "é", {}, []], "b": null});
        let resource: HelmRenderedRelease =
            serde_json::from_str(&with_values(&values.to_string())).unwrap();
        assert_eq!(resource.values_object(), Ok(Some(&values)));
    }
}
