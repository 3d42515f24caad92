//! The reconciler: one light task for each resource.
//!
//! A task sleeps until its mailbox or its alarm wakes it, takes a turn from its namespace's lane, and makes a pass:
//! observe, decide the next step in a pure function, perform it, again until nothing is left to do, and report. A step
//! that must wait ends the pass, so waiting never holds a turn. A task's memory is only a cache: all that a restart
//! needs is in the resource's status and the release's records.
//!
//! The decisions are in `custody`, `decide`, `report`, `pacing` and [`crate::plan`]. The others each perform a step.

mod approval;
mod attempt;
mod claimant;
mod crds;
pub mod custody;
mod decide;
mod dependencies;
mod deploy;
mod drift;
mod external;
mod fetch;
mod health;
mod hooks;
mod identity;
mod intake;
mod inventory;
mod lanes;
mod mailbox;
mod observe;
mod pacing;
mod prepare;
mod press;
mod publish;
mod registry;
mod report;
mod revision;
mod rollout;
mod setback;
mod storage;
mod teardown;
mod upkeep;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use hrr_crd::Decoded;
use hrr_source::Sources;
use kube::{Api, ResourceExt};
use kube_runtime::WatchStreamExt;
use kube_runtime::watcher::{self, Event};

use self::lanes::Lanes;
use self::registry::{Key, Registry};
use self::worker::Worker;
use crate::cluster::{Client, Discovery, Watches, connect};
use crate::operator::{CrdState, Metrics, OwnCrd, slim};
use crate::plan::Renderer;
use crate::task::{self, Task};

/// What the reconciler is given.
pub struct Setup {
    /// The operator's own connection.
    pub config: kube::Config,
    /// The operator's own namespace.
    pub namespace: String,
    /// Where charts come from.
    pub sources: Sources,
    /// What one render may use.
    pub budget: hrr_render::Budget,
    /// The labels of the resources to reconcile, if not all.
    pub selector: Option<String>,
    /// How many resources may be worked on at a time.
    pub concurrency: usize,
    /// Where to count.
    pub metrics: Arc<Metrics>,
    /// The state of the operator's own CRD.
    pub own_crd: OwnCrd,
}

/// What all tasks share.
struct Context {
    /// The operator's own identity, which never touches a release's objects.
    client: Client,
    namespace: String,
    sharded: bool,
    discovery: Arc<Discovery>,
    watches: Arc<Watches>,
    renderer: Renderer,
    registry: Registry,
    lanes: Lanes,
    metrics: Arc<Metrics>,
    own_crd: OwnCrd,
}

/// Reconciles until it is dropped.
pub async fn run(setup: Setup) -> anyhow::Result<()> {
    let pool = connect(setup.config)?;
    let client = Client::new(pool.clone());
    let mut own_crd = setup.own_crd.clone();
    let cx = Arc::new(Context {
        namespace: setup.namespace,
        sharded: setup.selector.is_some(),
        discovery: Discovery::new(client.clone()),
        watches: Arc::new(Watches::new(client.clone())),
        renderer: Renderer { sources: setup.sources, budget: setup.budget },
        registry: Registry::default(),
        lanes: Lanes::new(setup.concurrency),
        metrics: setup.metrics,
        own_crd: setup.own_crd,
        client,
    });
    let reconcile = async {
        // Whatever was read through a stale CRD may lack fields, so each change of state starts everything afresh.
        loop {
            let is_stale = own_crd.state() == CrdState::Stale;
            tokio::select! {
                biased;
                () = own_crd.changed() => {}
                () = supervise(&cx, pool.clone(), setup.selector.as_deref()), if !is_stale => {}
            }
        }
    };
    tokio::join!(cx.discovery.clone().follow(&cx.watches), reconcile).1
}

/// A resource's task, which ends when this is dropped.
struct Supervised {
    cx: Arc<Context>,
    key: Key,
    uid: Option<String>,
    _handle: Task,
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.cx.registry.remove(&self.key);
        self.cx.metrics.forget_release(&self.key.namespace, &self.key.name);
    }
}

/// Keeps one task for each resource, and hands it each new version.
async fn supervise(cx: &Arc<Context>, pool: kube::Client, selector: Option<&str>) {
    let api = Api::<Decoded>::all(pool);
    let config = watcher::Config::default().labels(selector.unwrap_or_default()).page_size(200);
    let mut events = std::pin::pin!(watcher::watcher(api, config).default_backoff());
    let mut tasks = HashMap::<Key, Supervised>::new();
    let mut listed = None;
    while let Some(event) = events.next().await {
        let resource = match event {
            Ok(Event::Init) => {
                listed = Some(HashSet::new());
                cx.registry.set_complete(false);
                continue;
            }
            Ok(Event::InitDone) => {
                let listed = listed.take().unwrap_or_default();
                tasks.retain(|key, _| listed.contains(key));
                cx.registry.set_complete(!cx.sharded && tasks.len() == listed.len());
                continue;
            }
            Ok(Event::Delete(resource)) => {
                tasks.remove(&Key::of(&resource));
                continue;
            }
            Ok(Event::InitApply(resource) | Event::Apply(resource)) => resource,
            Err(error) => {
                tracing::warn!(%error, "cannot watch the resources");
                continue;
            }
        };
        let key = Key::of(&resource);
        if let Some(listed) = &mut listed {
            listed.insert(key.clone());
        }
        let Ok(resource) = resource.0 else {
            // The parser's message may quote values.
            tracing::warn!(resource = %key, "cannot decode the resource; it is left alone");
            tasks.remove(&key);
            cx.registry.set_complete(false);
            continue;
        };
        let (uid, resource) = (resource.uid(), slim(resource));
        if tasks.get(&key).is_some_and(|task| task.uid != uid) {
            tasks.remove(&key);
        }
        let mailbox = cx.registry.put(&key, resource.clone());
        tasks.entry(key.clone()).or_insert_with(|| {
            let worker = Box::new(Worker::new(cx.clone(), resource, mailbox));
            Supervised { cx: cx.clone(), key, uid, _handle: task::spawn(worker.run()) }
        });
    }
}
