//! The API server's audit log: who asked for what, as whom. It leaves out the control plane and the stand-in node.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::lock;

const RECEIVED: &str = "RequestReceived";
/// A write that is not answered within this time is stuck, or ended with its server.
const ANSWER_TIME: Duration = Duration::from_secs(2);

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
    /// When the server got it.
    pub received: jiff::Timestamp,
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
        "omitStages": ["ResponseStarted"],
        "rules": [
            {"level": "None", "users": unlogged_users},
            {"level": "Metadata", "verbs": ["get", "list", "watch"], "omitStages": [RECEIVED]},
            {"level": "Metadata"},
        ],
    })
}

/// The log file, parsed once as it grows.
pub(crate) struct Log {
    path: PathBuf,
    parsed: Mutex<Parsed>,
}

#[derive(Default)]
struct Parsed {
    bytes: u64,
    calls: Vec<Call>,
    /// The writes that have begun and not ended, by audit ID, and when each was first seen.
    open: HashMap<String, Instant>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, parsed: Mutex::default() }
    }

    /// A write takes effect before it is logged as answered, so this waits for those that have begun.
    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Result<Vec<Call>> {
        let parsed = &mut *lock(&self.parsed);
        self.read_on(parsed)?;
        for (id, seen) in parsed.open.clone() {
            while parsed.open.contains_key(&id) && seen.elapsed() < ANSWER_TIME {
                std::thread::sleep(Duration::from_millis(2));
                self.read_on(parsed)?;
            }
        }
        Ok(parsed.calls.iter().filter(|call| wanted(call)).cloned().collect())
    }

    fn read_on(&self, Parsed { bytes, calls, open }: &mut Parsed) -> Result<()> {
        let mut file = File::open(&self.path).context("this cluster keeps no audit log")?;
        file.seek(SeekFrom::Start(*bytes))?;
        let mut fresh = Vec::new();
        file.read_to_end(&mut fresh)?;
        for line in
            fresh.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            let event: Event = serde_json::from_slice(line)?;
            if event.stage == RECEIVED {
                open.insert(event.id, Instant::now());
            } else {
                open.remove(&event.id);
                calls.push(event.into());
            }
            *bytes += line.len() as u64;
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    #[serde(rename = "auditID")]
    id: String,
    stage: String,
    user: User,
    impersonated_user: Option<User>,
    verb: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    object_ref: ObjectRef,
    response_status: Status,
    request_received_timestamp: jiff::Timestamp,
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
            received: event.request_received_timestamp,
        }
    }
}
