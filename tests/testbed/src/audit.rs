//! The API server's audit log: who asked for what, as whom. It leaves out the control plane and the stand-in node.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::lock;

/// One request, logged when its answer was complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// Who authenticated.
    pub user: String,
    /// Who was impersonated.
    pub acting_as: Option<String>,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, with any subresource: `secrets`, `helmrenderedreleases/status`. Empty for discovery.
    pub resource: String,
    /// Empty for a request outside any namespace.
    pub namespace: String,
    /// Empty for a request on a collection.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The HTTP status of the answer.
    pub status: u16,
}

impl Call {
    /// Whether it asks for a change, successfully or not. Dry runs and reviews do not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !stores_nothing(&self.uri)
    }
}

/// Whether a request with a writing verb is only a question.
pub(crate) fn stores_nothing(uri: &str) -> bool {
    uri.contains("dryRun=All")
        || uri.starts_with("/apis/authorization.k8s.io/")
        || uri.starts_with("/apis/authentication.k8s.io/")
}

pub(crate) fn policy(unlogged_users: &[&str]) -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [{"level": "None", "users": unlogged_users}, {"level": "Metadata"}],
    })
}

/// The log file, parsed once as it grows.
pub(crate) struct Log {
    path: PathBuf,
    /// How many bytes have been parsed, and into what.
    parsed: Mutex<(u64, Vec<Call>)>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, parsed: Mutex::default() }
    }

    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Result<Vec<Call>> {
        let (offset, calls) = &mut *lock(&self.parsed);
        let mut file = File::open(&self.path).context("this cluster keeps no audit log")?;
        file.seek(SeekFrom::Start(*offset))?;
        let mut fresh = Vec::new();
        file.read_to_end(&mut fresh)?;
        for line in
            fresh.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            calls.push(serde_json::from_slice::<Event>(line)?.into());
            *offset += line.len() as u64;
        }
        Ok(calls.iter().filter(|call| wanted(call)).cloned().collect())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    user: User,
    impersonated_user: Option<User>,
    verb: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    object_ref: ObjectRef,
    response_status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    resource: String,
    subresource: Option<String>,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
}

impl From<Event> for Call {
    fn from(event: Event) -> Self {
        let ObjectRef { resource, subresource, namespace, name } = event.object_ref;
        Self {
            user: event.user.username,
            acting_as: event.impersonated_user.map(|user| user.username),
            verb: event.verb,
            resource: subresource.map_or_else(
                || resource.clone(),
                |subresource| format!("{resource}/{subresource}"),
            ),
            namespace,
            name,
            uri: event.request_uri,
            status: event.response_status.code,
        }
    }
}
