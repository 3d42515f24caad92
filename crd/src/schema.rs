//! The OpenAPI schemas of the two versions.

use schemars::{Schema, SchemaGenerator, json_schema};

/// An object with any content. It is atomic because server-side apply otherwise stores null for an emptied map.
pub(crate) fn opaque_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"})
}
