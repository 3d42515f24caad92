//! The task, in every replica, that keeps the CRD installed, whole and pointed at the webhook.
//!
//! A pass reads the CRD, works out what it should be, and replaces it under its resourceVersion. Replicas need no
//! other coordination. Only what differs is written, so a tool that applies the same CRD sees no change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use data_encoding::BASE64;
use futures::StreamExt;
use hrr_crd::definition::{self, Webhook};
use hrr_crd::{CRD_NAME, EventReason};
use hrr_objects::{annotation, condition, deleted_at};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;
use kube::core::PartialObjectMeta;
use kube::{Api, Resource};
use kube_runtime::events::{Event, EventType, Recorder};
use kube_runtime::{WatchStreamExt, watcher};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::review::review;
use super::window::{CHECKED_GENERATION, UNREVIEWED, Window};
use super::{CrdCheck, CrdGeneration, CrdState, OwnCrd, Shared, crd_target};
use crate::cluster::{ApiError, Client, MANAGER, in_time};
use crate::operator::certificate::{self, Certificates};
use crate::operator::{Lifecycle, Metrics};

/// How long API servers get to take up a restored schema and finish the writes they began under the old one.
const SETTLE: Duration = Duration::from_secs(2);
const RESYNC: Duration = Duration::from_secs(5 * 60);
const RETRY: Duration = Duration::from_secs(1);
const MAX_DOUBLINGS: u32 = 3;
const SOON: Duration = Duration::from_millis(50);

pub(in crate::operator) struct Keeper {
    shared: Arc<Shared>,
    states: watch::Sender<CrdState>,
    /// The connection for kube's own helpers: watchers, paging and events.
    pool: kube::Client,
    ours: Value,
    certificates: Certificates,
    webhook: Webhook,
    sharded: bool,
    metrics: Arc<Metrics>,
    /// Whether the next pass puts our webhook's address in place of another.
    claim_address: bool,
    /// The last generation that this process checked or wrote.
    checked: Option<CrdGeneration>,
    /// The first generation that this process found to be current.
    first: Option<CrdGeneration>,
    /// The window whose review is still due. The CRD has it in an annotation too, but replacing the CRD erases that.
    unreviewed: Option<Window>,
    settled_at: Option<Instant>,
}

impl Keeper {
    pub fn new(
        pool: kube::Client,
        certificates: Certificates,
        webhook: Webhook,
        sharded: bool,
        metrics: Arc<Metrics>,
    ) -> (Self, OwnCrd) {
        let check =
            CrdCheck { state: CrdState::Stale, generation: CrdGeneration::default(), first: false };
        let (states, receiver) = watch::channel(check.state);
        let shared = Arc::new(Shared {
            client: Client::new(pool.clone()),
            check: watch::Sender::new(check),
            wake_keeper: Default::default(),
            last_read: Default::default(),
            unwritten: Default::default(),
        });
        let keeper = Self {
            shared: shared.clone(),
            states,
            pool,
            ours: definition::crd(),
            certificates,
            webhook,
            sharded,
            metrics,
            claim_address: true,
            checked: None,
            first: None,
            unreviewed: None,
            settled_at: None,
        };
        (keeper, OwnCrd { shared, states: receiver })
    }

    /// Returns once the CRD is served and trusts this replica's webhook. It may not be current yet.
    pub async fn start(&mut self) -> anyhow::Result<()> {
        loop {
            match self.pass().await {
                Ok(_) if self.checked.is_some() || *self.states.borrow() == CrdState::Deleting => {
                    return Ok(());
                }
                Ok(pause) => sleep(pause).await,
                Err(error) if matches!(code(&error), Some(401 | 403 | 422)) => return Err(error),
                Err(error) => sleep(report(&error)).await,
            }
        }
    }

    pub async fn run(mut self, mut lifecycle: watch::Receiver<Lifecycle>) {
        let crds = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(self.pool.clone());
        let secrets =
            Api::<Secret>::namespaced(self.pool.clone(), &self.certificates.secret.id.namespace);
        let named = |name| watcher::Config::default().fields(&format!("metadata.name={name}"));
        let mut changes = std::pin::pin!(
            futures::stream::select(
                watcher(crds, named(CRD_NAME)).default_backoff().map(drop),
                watcher(secrets, named(certificate::SECRET)).default_backoff().map(drop),
            )
            .ready_chunks(16)
        );
        let (mut was_leading, mut failures) = (false, 0);
        loop {
            // Outside a cluster, replicas can have addresses of their own, and the leader's is the one known to be
            // alive. The leaders of several shards would keep overwriting each other, so they claim it only once.
            let leading = *lifecycle.borrow_and_update() == Lifecycle::Leading;
            let insists = !self.sharded || matches!(self.webhook, Webhook::Service { .. });
            self.claim_address |= leading && (insists || !was_leading);
            was_leading = leading;

            let pause = match self.pass().await {
                Ok(pause) => pause,
                Err(error) => {
                    // Nothing cuts this pause short: a failing server also makes the watches report.
                    sleep(report(&error) * (1 << failures)).await;
                    failures = (failures + 1).min(MAX_DOUBLINGS);
                    continue;
                }
            };
            failures = 0;
            // This pause bounds the rate of writes if something else keeps undoing them.
            sleep(SOON).await;
            tokio::select! {
                () = sleep(pause.min(RESYNC).saturating_sub(SOON)) => {}
                () = self.shared.wake_keeper.notified() => {}
                _ = changes.next() => {}
                Ok(()) = lifecycle.changed() => {}
            }
        }
    }

    /// Returns how long the next pass can wait if nothing changes.
    async fn pass(&mut self) -> anyhow::Result<Duration> {
        // The CRD is read before the Secret. If another replica adds a new authority to the bundle in between, our
        // write of the CRD then conflicts, and cannot drop that authority.
        let live = self.shared.client.get(&crd_target()).await.context("cannot read the CRD")?;
        let now = Timestamp::now();
        let authority = self.certificates.authority(now).await;
        let authority =
            authority.with_context(|| format!("cannot keep the Secret {}", certificate::SECRET))?;

        let trusted = live.as_ref().map(trusted).unwrap_or_default();
        let bundle = authority.bundle(&trusted, now);
        self.metrics.set_certificate_expiry(self.certificates.serve(&authority, &bundle, now)?);

        let pause = match live {
            Some(live) if deleted_at(&live).is_none() => self.maintain(&live, &bundle).await?,
            None if self.checked.is_none() => self.install(&bundle).await?,
            // Deleting the CRD is a step in removing hrr, so it is not put back until the next start.
            _ => {
                self.publish(CrdState::Deleting, CrdGeneration::default());
                RESYNC
            }
        };
        Ok(pause.min(authority.next_step(now)))
    }

    async fn install(&self, bundle: &str) -> anyhow::Result<Duration> {
        let mut crd = self.ours.clone();
        self.set_conversion(&mut crd, bundle);
        crd["metadata"]["annotations"][CHECKED_GENERATION] = "1".into();
        self.shared.client.create(&crd_target(), &crd).await.context("cannot install the CRD")?;
        tracing::info!("installed the CRD");
        Ok(SOON)
    }

    async fn maintain(&mut self, live: &Value, bundle: &str) -> anyhow::Result<Duration> {
        let mut generation = CrdGeneration::of(live);
        let metadata = ObjectMeta::deserialize(&live["metadata"])?;
        let missing = definition::missing_fields(live, &self.ours);
        let checked = self
            .checked
            .as_ref()
            .filter(|checked| checked.uid == generation.uid)
            .map(|it| it.number);
        let window = Window::find(&metadata, missing.clone(), checked);

        // Another replica may have restored and reviewed already, but our watches could still be pruning.
        let skipped = checked.is_some_and(|checked| generation.number > checked + 1);
        let erased =
            checked != Some(generation.number) && annotation(live, CHECKED_GENERATION).is_none();
        let remembered = if erased { self.unreviewed.take() } else { None };
        self.unreviewed = Window::join(window, remembered);
        if !missing.is_empty()
            || skipped
            || (self.unreviewed.is_some() && self.settled_at.is_none())
        {
            self.settled_at = Some(Instant::now() + SETTLE);
            self.publish(CrdState::Stale, generation.clone());
        }
        let settled = self.settled_at.is_none_or(|moment| Instant::now() >= moment);
        if settled && let Some(window) = &self.unreviewed {
            review(&self.pool, &self.shared, window)
                .await
                .context("cannot review the resources")?;
            self.unreviewed = None;
        }

        let wanted = self.wanted(live, bundle, generation.number);
        if wanted != *live {
            let written = self.shared.client.replace(&crd_target(), &disowned(wanted)).await;
            generation = CrdGeneration::of(&written.context("cannot update the CRD")?);
        }
        self.claim_address = false;
        if !missing.is_empty() {
            self.settled_at = Some(Instant::now() + SETTLE);
            self.announce_restoration(metadata, &Vec::from_iter(missing).join(", ")).await;
        }
        if condition(live, "Established", "True").is_none() {
            return Ok(SOON);
        }

        self.checked = Some(generation.clone());
        if !settled && let Some(moment) = self.settled_at {
            self.publish(CrdState::Stale, generation);
            return Ok(moment.saturating_duration_since(Instant::now()));
        }
        self.settled_at = None;
        self.publish(CrdState::Current, generation);
        Ok(RESYNC)
    }

    /// What the installed CRD should be.
    fn wanted(&self, live: &Value, bundle: &str, generation: i64) -> Value {
        let mut crd = live.clone();
        definition::upgrade(&mut crd, &self.ours);
        self.set_conversion(&mut crd, bundle);
        let generation = generation + i64::from(crd["spec"] != live["spec"]);
        let unreviewed = self.unreviewed.as_ref().map(|window| json!(window).to_string());
        let annotations =
            json!({CHECKED_GENERATION: generation.to_string(), UNREVIEWED: unreviewed});
        json_patch::merge(&mut crd["metadata"]["annotations"], &annotations);
        crd
    }

    fn set_conversion(&self, crd: &mut Value, bundle: &str) {
        let conversion = &mut crd["spec"]["conversion"];
        if self.claim_address || conversion["strategy"] != "Webhook" {
            *conversion = self.webhook.conversion();
        }
        conversion["webhook"]["clientConfig"]["caBundle"] = BASE64.encode(bundle.as_bytes()).into();
    }

    fn publish(&mut self, state: CrdState, generation: CrdGeneration) {
        let first = state == CrdState::Current
            && *self.first.get_or_insert_with(|| generation.clone()) == generation;
        self.shared.check.send_replace(CrdCheck { state, generation, first });
        self.metrics.set_crd_current(state == CrdState::Current);
        if *self.states.borrow() != state {
            self.states.send_replace(state);
            match state {
                CrdState::Current => tracing::info!("the CRD is current"),
                CrdState::Stale => {
                    tracing::warn!("the CRD may be stale; deploying nothing until it is checked")
                }
                CrdState::Deleting => {
                    tracing::warn!("the CRD is being deleted; releases are left running")
                }
            }
        }
    }

    async fn announce_restoration(&self, metadata: ObjectMeta, missing: &str) {
        tracing::warn!(missing, "the CRD was stale and has been restored");
        self.metrics.crd_restored();
        // An event's note holds 1 KiB.
        let note = format!("Restored fields that the CRD lacked: {missing:.900}");
        let event = Event {
            type_: EventType::Warning,
            reason: EventReason::CrdRestored.to_string(),
            note: Some(note),
            action: "Restore".to_owned(),
            secondary: None,
        };
        let regarding = CustomResourceDefinition { metadata, ..<_>::default() }.object_ref(&());
        let recorder = Recorder::new(self.pool.clone(), MANAGER.into());
        if let Err(error) = in_time(recorder.publish(&event, &regarding)).await {
            tracing::warn!(%error, "cannot record an event");
        }
    }
}

/// The PEM text of the authorities that the CRD trusts.
fn trusted(crd: &Value) -> String {
    let encoded = crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]
        .as_str()
        .unwrap_or_default();
    BASE64
        .decode(encoded.as_bytes())
        .ok()
        .and_then(|pem| String::from_utf8(pem).ok())
        .unwrap_or_default()
}

/// Gives up the fields of our earlier writes. If we owned the schema that we restored, the next `helm upgrade` of
/// hrr would fail with a conflict.
fn disowned(mut crd: Value) -> Value {
    if let Some(Value::Array(entries)) = crd.pointer_mut("/metadata/managedFields") {
        entries.retain(|entry| entry["manager"] != MANAGER);
    }
    crd
}

fn code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<ApiError>().map(|error| error.code)
}

/// Logs a failed pass, unless it only lost a race, and says when to try again.
fn report(error: &anyhow::Error) -> Duration {
    if code(error) == Some(409) {
        return SOON;
    }
    tracing::warn!("{error:#}");
    RETRY
}
