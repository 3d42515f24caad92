//! What the operator writes with its own identity: status, the finalizer and events. All text passes the redactor.

use std::time::Duration;

use hrr_crd::status::Status;
use hrr_crd::status::conditions::{READY, RECONCILING, STALLED};
use hrr_crd::{HelmRenderedRelease, KIND};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::pacing;
use super::report::{self, Standing};
use super::worker::Worker;
use crate::cluster::{Target, kinds};
use crate::error::{Doing, Error, Result};
use crate::operator::{Trust, slim};

const FINALIZER: &str = "hrr.dev/uninstall";
/// The API server's limit for an event's note.
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_WARNINGS: usize = 20;
const CONTROLLER_LAG: Duration = Duration::from_secs(5);

pub struct Event {
    type_: &'static str,
    reason: String,
    note: String,
}

impl Worker {
    /// A message as anyone may see it.
    pub(super) fn redact(&self, message: &str) -> String {
        let mut message = self.redactor.redact(message);
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES - '…'.len_utf8()));
            message.push('…');
        }
        message
    }

    pub(super) fn announce(&mut self, reason: &str, note: &str) {
        let note = self.redact(note);
        tracing::info!(resource = %self.key(), reason, "{note}");
        self.events.push(Event { type_: "Normal", reason: reason.into(), note });
    }

    pub(super) fn warn(&mut self, reason: &str, note: &str) {
        let note = self.redact(note);
        tracing::warn!(resource = %self.key(), reason, "{note}");
        self.events.push(Event { type_: "Warning", reason: reason.into(), note });
    }

    /// Reports what had to be mended in manifests.
    pub(super) fn note_mended(&mut self, warnings: &[String]) {
        for warning in warnings {
            let warning = self.redact(warning);
            if self.status.warnings.len() < MAX_WARNINGS && !self.status.warnings.contains(&warning)
            {
                self.warn("Mended", &warning);
                self.status.warnings.push(warning);
            }
        }
    }

    /// Derives the conditions, and writes the status if it has changed. `trouble` is what ended the pass early.
    pub(super) async fn report(&mut self, trouble: Option<&Error>) -> Result<()> {
        let resource = self.release.resource.clone();
        let trouble = trouble.map(|error| self.obstacle(error));
        let setback = self.setback.as_ref().map(|setback| &setback.obstacle);
        let obstacle = self.pass.waiting.as_ref().or(trouble.as_ref()).or(setback);
        let ledger = &self.status.ledger;
        let is_idle = !self.inputs.behind && ledger.attempt.is_none() && ledger.intent.is_none();
        // A hiccup of the API server says nothing about a release that has nothing left to do.
        if is_idle
            && obstacle.is_some_and(|obstacle| obstacle.reason == "Retrying")
            && self.status.is(READY)
            && report::culprit(&self.status.objects).is_none()
        {
            return Ok(());
        }
        // Controllers lag when the API server is busy, which is when a write less counts.
        let first_health = report::awaits_controllers_since(&self.status)
            .filter(|_| is_idle && obstacle.is_none())
            .map(|since| pacing::deadline(since, CONTROLLER_LAG));
        let quiet_until = self.quiet_until.max(first_health);
        let standing = Standing {
            generation: resource.metadata.generation,
            deleting: resource.metadata.deletion_timestamp.is_some(),
            suspended: resource.suspend(),
            obstacle,
            behind: self.inputs.behind,
            contest: self.upkeep.contest(),
            overdue: self.upkeep.overdue,
            source: self.inputs.source.as_ref(),
            // The server keeps whole seconds.
            now: whole_seconds(),
        };
        self.status.conditions = report::conditions(&self.status, &standing);
        self.status.observed_generation = resource.metadata.generation;
        if let Some(quiet_until) = quiet_until.filter(|until| *until > Instant::now())
            && (self.inputs.is_fetching() || self.status.is(RECONCILING))
            && ledger_is_safe(self)
        {
            self.wake_at(quiet_until);
            return Ok(());
        }
        self.publish().await
    }

    async fn publish(&mut self) -> Result<()> {
        let before = self.latest.clone();
        if before.status.as_ref() != Some(&self.status) {
            self.patch("/status", json!({"op": "add", "path": "/status", "value": self.status}))
                .await?;
        }
        let stall = |status: &Status| {
            status.condition(STALLED).map(|stall| (stall.reason.clone(), stall.message.clone()))
        };
        if let Some((reason, note)) = stall(&self.status)
            .filter(|now| before.status.as_ref().and_then(stall).as_ref() != Some(now))
        {
            self.events.push(Event { type_: "Warning", reason, note });
        }
        let key = self.key();
        let reason = self.status.condition(READY).map_or("", |ready| &ready.reason);
        self.cx.metrics.set_release(&key.namespace, &key.name, self.status.is(READY), reason);
        Ok(())
    }

    /// Writes the status now, because a restart must find it there.
    pub(super) async fn checkpoint(&mut self, doing: &str) -> Result<()> {
        self.wait("Progressing", doing);
        self.quiet_until = None;
        let reported = self.report(None).await;
        self.pass.waiting = None;
        reported
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.latest.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    pub(super) async fn set_finalizer(&mut self, present: bool) -> Result<()> {
        if self.has_finalizer() == present {
            return Ok(());
        }
        let others = self
            .latest
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        self.patch("", json!({"op": "add", "path": "/metadata/finalizers", "value": finalizers}))
            .await
    }

    /// Changes this very resource, provided that its finalizers are those last seen.
    async fn patch(&mut self, subresource: &str, operation: Value) -> Result<()> {
        let guard = self.cx.own_crd.write_guard(&self.latest).await.map_err(Into::into);
        let mut operations =
            guard.doing("read", "the operator's own CRD")?.ok_or(Error::Outdated)?;
        let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
        operations.push(test("/metadata/uid", json!(self.latest.metadata.uid)));
        if subresource.is_empty() {
            operations.push(test("/metadata/finalizers", json!(self.latest.metadata.finalizers)));
        }
        operations.push(operation);
        let target = self.own_target();
        match self.cx.client.patch(&target, subresource, &json!(operations)).await {
            Err(refusal)
                if refusal.code == 404
                    || refusal.code == 422 && !refusal.message.contains("is invalid") =>
            {
                Err(Error::Outdated)
            }
            written => {
                self.receive(slim(written.doing("update", &target)?));
                Ok(())
            }
        }
    }

    /// Checks that the resource was read whole, before anything is done that would be wrong if it lacked fields.
    /// Returns false if the operator's CRD is being deleted.
    pub(super) async fn vouch(&mut self) -> Result<bool> {
        let trust = self.cx.own_crd.vouch(&self.release.resource, self.resource_seen).await;
        match trust.map_err(Into::into).doing("read", "the operator's own CRD")? {
            Trust::Whole => Ok(true),
            Trust::CrdDeleting => Ok(false),
            Trust::MayHaveLostFields(message) => Err(Error::LostFields(message)),
            Trust::Stale => {
                let target = self.own_target();
                let fresh: Option<HelmRenderedRelease> =
                    self.cx.client.get(&target).await.doing("read", &target)?;
                if let Some(fresh) = fresh {
                    self.receive(slim(fresh));
                }
                Err(Error::Outdated)
            }
        }
    }

    fn own_target(&self) -> Target {
        kinds::RESOURCE.target(self.release.home(), &self.latest.name_any())
    }

    /// Events are best effort.
    pub(super) async fn post_events(&mut self) {
        for Event { type_, reason, note } in std::mem::take(&mut self.events) {
            let mut regarding = self.latest.object_ref(&());
            regarding.kind = Some(KIND.into());
            let event = json!({
                "metadata": {"generateName": format!("{}.", self.release.resource.release_name()).replace('.', "-")},
                "eventTime": format!("{:.6}", Timestamp::now()),
                "reportingController": "hrr.dev/operator",
                "reportingInstance": "hrr",
                "action": "Reconcile",
                "type": type_,
                "reason": reason,
                "note": note,
                "regarding": regarding,
            });
            // A namespace that is being deleted takes no more events.
            for namespace in [self.release.home(), &self.cx.namespace] {
                match self.cx.client.create(&kinds::EVENT.target(namespace, ""), &event).await {
                    Err(refusal) if matches!(refusal.code, 403 | 404) => continue,
                    Err(error) => tracing::debug!(%error, "cannot post an event"),
                    Ok(_) => {}
                }
                break;
            }
        }
    }
}

/// Whether a restart before the next write could work the ledger out from the records. A hold is known nowhere else.
fn ledger_is_safe(worker: &Worker) -> bool {
    worker.latest.status.as_ref().and_then(|status| status.ledger.hold.as_ref())
        == worker.status.ledger.hold.as_ref()
}

/// The time, as the server would store it.
pub fn whole_seconds() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}
