//! A render's way to the cluster: `lookup`, made as the release, and the documents that a schema refers to.
//!
//! A lookup of the release's own objects is answered as it was the first time for these inputs. Otherwise a chart
//! that creates an object only when it does not find it would never settle.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hrr_objects::ObjectId;
use hrr_source::Sources;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::{Release, memo};
use crate::cluster::{ApiError, Sink, Subscription, Target, View, Watches, label, meta};
use crate::error::{Doing, Error, Result};

/// The most distinct lookups of one render.
const MAX_LOOKUPS: usize = 1000;
/// The most JSON that they may return in all.
const MAX_BYTES: usize = 64 << 20;
/// How long after its start a render may still ask.
const PATIENCE: Duration = Duration::from_secs(60);

/// How long a render's thread waits for the documents of a schema.
const SCHEMA_PATIENCE: Duration = Duration::from_secs(3);
/// No API, kind or object has a longer name.
const MAX_NAME_BYTES: usize = 1024;

/// Where to report changes of what a render looks up.
#[derive(Clone)]
pub struct Follow {
    /// The watches to use.
    pub watches: Arc<Watches>,
    /// Makes the sink for a question.
    pub sink: Arc<dyn Fn(&str) -> Sink + Send + Sync>,
}

/// One lookup that went to the cluster.
pub(super) struct Lookup {
    /// With an empty name, a list.
    target: Target,
    answer: Option<Value>,
    pub subscription: Option<Subscription>,
}

impl Lookup {
    /// The objects that were found.
    pub fn found(&self) -> &[Value] {
        match &self.answer {
            Some(list) if self.is_list() => list["items"].as_array().map_or(&[], Vec::as_slice),
            answer => answer.as_slice(),
        }
    }

    pub fn is_list(&self) -> bool {
        self.target.id.name.is_empty()
    }

    /// What of the answer concerns the release's own objects, given those that it renders. `None` if nothing can.
    pub fn own_part(&self, release: &Release, rendered: &HashSet<&ObjectId>) -> Option<Vec<Value>> {
        let counts =
            |object: &&Value| is_own(release, object) || rendered.contains(&ObjectId::of(object));
        let own: Vec<_> = self.found().iter().filter(counts).cloned().collect();
        (self.is_list() || !own.is_empty() || rendered.contains(&self.target.id)).then_some(own)
    }
}

/// Answers a render's questions from its thread.
pub(super) struct Host<'a> {
    pub release: &'a Release,
    pub sources: &'a Sources,
    pub follow: Option<&'a Follow>,
    pub runtime: Handle,
    pub frozen: &'a BTreeMap<String, Vec<Value>>,
    pub started: Instant,
    pub log: Mutex<Log>,
}

/// What a render asked.
#[derive(Default)]
pub(super) struct Log {
    /// By question.
    pub lookups: BTreeMap<String, Lookup>,
    /// The kinds that were looked up and are not served, as `group/version/Kind`.
    pub unserved: BTreeSet<String>,
    /// The failure that ended the render, if it was ours and not the chart's.
    pub failure: Option<Error>,
    bytes: usize,
}

impl hrr_render::Host for Host<'_> {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, String> {
        let catalog = &self.release.catalog;
        if [api_version, kind, namespace, name].iter().any(|part| part.len() > MAX_NAME_BYTES) {
            return Err(format!("an argument is longer than {MAX_NAME_BYTES} bytes"));
        }
        // The chart may be about to bring the kind.
        let Some(kind) = catalog.kind(api_version, kind) else {
            if catalog.is_unreachable(api_version) {
                return Err(self.fail(Error::Unreachable(api_version.into())));
            }
            self.admit()?;
            self.log.lock().unserved.insert(format!("{api_version}/{kind}"));
            return Ok(None);
        };
        if kind.namespaced && namespace.is_empty() && !name.is_empty() {
            return Ok(None);
        }
        let target = kind.target(namespace, name);
        let question = describe(&target);
        let frozen = self.frozen.get(&question);
        if let Some(own) = frozen.filter(|_| !name.is_empty()) {
            return Ok(own.first().cloned());
        }
        if let Some(known) = self.log.lock().lookups.get(&question) {
            return Ok(known.answer.clone());
        }
        self.admit()?;
        let (subscription, answer) = self.runtime.block_on(async {
            let subscription = match self.follow {
                Some(Follow { watches, sink }) => Some(
                    watches
                        .subscribe(
                            kind,
                            View::Metadata,
                            &target.id.namespace,
                            name,
                            sink(&question),
                        )
                        .await,
                ),
                None => None,
            };
            (subscription, self.ask(&target, frozen).await)
        });
        let answer = answer.doing("look up", &question).map_err(|error| self.fail(error))?;
        let mut log = self.log.lock();
        log.bytes += answer.as_ref().map_or(0, |answer| answer.to_string().len());
        log.lookups.insert(question, Lookup { target, answer: answer.clone(), subscription });
        Ok(answer)
    }

    fn schema(&self, url: &str) -> Result<Vec<u8>, String> {
        // The download goes on without us, so a later render finds it in the cache.
        let patience = SCHEMA_PATIENCE.saturating_sub(self.started.elapsed());
        let fetched =
            self.runtime.block_on(async { timeout(patience, self.sources.schema(url)).await });
        let fetched = fetched.map_err(|_| self.fail(Error::SlowSchema))?;
        fetched.map_err(|error| self.fail(error.into()))
    }
}

impl Host<'_> {
    fn admit(&self) -> Result<(), String> {
        let log = self.log.lock();
        let count = log.lookups.len() + log.unserved.len();
        if count < MAX_LOOKUPS && log.bytes <= MAX_BYTES && self.started.elapsed() <= PATIENCE {
            return Ok(());
        }
        Err(format!(
            "a render may make {MAX_LOOKUPS} lookups, for {} MiB and {} s in all",
            MAX_BYTES >> 20,
            PATIENCE.as_secs()
        ))
    }

    fn fail(&self, error: Error) -> String {
        self.log.lock().failure.insert(error).to_string()
    }

    async fn ask(
        &self,
        target: &Target,
        frozen: Option<&Vec<Value>>,
    ) -> Result<Option<Value>, ApiError> {
        let client = &self.release.client;
        if !target.id.name.is_empty() {
            return client.get(target).await;
        }
        let mut list = client.list(&target.kind, &target.id.namespace, &[]).await?;
        // It grows with every write in the cluster, so a chart that prints the list would never render alike twice.
        if let Some(version) = list.pointer_mut("/metadata/resourceVersion") {
            *version = json!("");
        }
        if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
            // The server leaves the type out of a list's items, and Helm's client puts it back.
            for item in items.iter_mut().filter_map(Value::as_object_mut) {
                item.entry("apiVersion").or_insert_with(|| json!(target.kind.api_version));
                item.entry("kind").or_insert_with(|| json!(target.kind.name));
            }
            // Every deploy writes these. They are too large to keep in a memo, and Helm would have no memos to list.
            items.retain(|item| item["type"] != memo::SECRET_TYPE);
            for record in items.iter_mut().filter(|item| is_record(self.release, item)) {
                record["data"] = json!({});
            }
            if let Some(own) = frozen {
                let known: HashSet<_> = own.iter().map(ObjectId::of).collect();
                items.retain(|item| {
                    !is_own(self.release, item) && !known.contains(&ObjectId::of(item))
                });
                items.extend(own.iter().cloned());
                items.sort_by_cached_key(|item| {
                    format!("{}/{}", meta(item, "namespace"), meta(item, "name"))
                });
            }
        }
        Ok(Some(list))
    }
}

fn is_own(release: &Release, object: &Value) -> bool {
    release.owns(object) || is_record(release, object)
}

fn is_record(release: &Release, object: &Value) -> bool {
    object["kind"] == "Secret"
        && label(object, "owner") == Some("helm")
        && label(object, "name") == Some(release.resource.release_name())
        && meta(object, "namespace") == release.resource.target_namespace()
}

/// Such as `v1/Secret team-a/db`, `v1/Secret team-a/*` or `v1/Node *`.
fn describe(Target { kind, id }: &Target) -> String {
    let name = if id.name.is_empty() { "*" } else { &id.name };
    let slash = if id.namespace.is_empty() { "" } else { "/" };
    format!("{}/{} {}{slash}{name}", kind.api_version, kind.name, id.namespace)
}
