//! Reading lists and watches in which one odd resource must not break the rest.

use std::borrow::Cow;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::{Deserialize, Deserializer, Error};
use serde_json::value::RawValue;

use crate::HelmRenderedRelease;

/// A resource, or only its metadata if this build cannot decode the rest, as with a choice added by a newer CRD.
///
/// kube's `DeserializeGuard` first decodes into a tree, and so fails on deep values. This one needs JSON as input.
#[derive(Clone, Debug)]
pub struct Decoded(pub Result<HelmRenderedRelease, ObjectMeta>);

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Outline {
            metadata: ObjectMeta,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        match serde_json::from_str(json.get()) {
            Ok(resource) => Ok(Self(Ok(resource))),
            Err(_) => {
                let Outline { metadata } =
                    serde_json::from_str(json.get()).map_err(D::Error::custom)?;
                Ok(Self(Err(metadata)))
            }
        }
    }
}

impl Resource for Decoded {
    type DynamicType = ();
    type Scope = <HelmRenderedRelease as Resource>::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        HelmRenderedRelease::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        HelmRenderedRelease::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        HelmRenderedRelease::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        HelmRenderedRelease::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|metadata| metadata, Resource::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|metadata| metadata, Resource::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;

    use super::*;

    #[test]
    fn an_odd_resource_does_not_end_a_watch() {
        let event = |spec: &str| {
            let line = format!(
                r#"{{"type":"ADDED","object":{{"metadata":{{"name":"a"}},"spec":{spec}}}}}"#
            );
            let WatchEvent::<Decoded>::Added(decoded) = serde_json::from_str(&line).unwrap() else {
                panic!()
            };
            assert_eq!(decoded.meta().name.as_deref(), Some("a"));
            decoded.0.ok()
        };
        let deep =
            format!(r#"{{"valuesObject":{{"a":{}{}}}}}"#, "[".repeat(9000), "]".repeat(9000));
        assert!(event(&deep).unwrap().values_object().is_err());
        assert!(event(r#"{"crds":"FromTheFuture"}"#).is_none());
    }
}
