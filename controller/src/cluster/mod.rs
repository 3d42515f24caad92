//! The Kubernetes API: requests as somebody, what the server serves, and shared watches.
//!
//! Objects stay untyped here, since typed structs would drop the fields that they do not know.

mod catalog;
mod client;
mod connect;
mod discovery;
mod kind;
mod watches;

pub use catalog::Catalog;
pub use client::{ApiError, Client, Mode, Propagation};
pub use connect::connect;
pub use discovery::Discovery;
pub use kind::{Kind, Target, kinds};
use serde_json::Value;
pub use watches::{Notice, Sink, Subscription, View, Watches};

/// A string in an object's metadata, or nothing.
pub fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// One of an object's labels.
pub fn label<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["labels"][name].as_str()
}

/// An object's resourceVersion. Those of one kind grow with every write.
pub fn version(object: &Value) -> u64 {
    meta(object, "resourceVersion").parse().unwrap_or_default()
}

/// When an object's deletion was asked for, if it was.
pub fn deleted_at(object: &Value) -> Option<jiff::Timestamp> {
    meta(object, "deletionTimestamp").parse().ok()
}
