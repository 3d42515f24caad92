//! Finds and undoes drift, of the release's objects and of its CRDs.
//!
//! A repair reads the object, then the records, and then writes on condition that the object is still as it was read.
//! Helm's CLI writes its record before it touches an object, so its work is never taken for drift.

use std::collections::HashMap;

use hrr_crd::{DriftMode, status};
use hrr_objects::crd::Verdict;
use hrr_objects::health::Health;
use hrr_objects::{fields, ownership};
use serde_json::Value;
use tokio::time::Instant;

use super::custody::Custody;
use super::mailbox::Sighting;
use super::upkeep::{Tracked, sight};
use super::worker::Worker;
use crate::cluster::{Mode, Notice, Target, View, deleted_at};
use crate::error::Result;
use crate::plan::{CrdChange, Object, Purpose, expires};

/// The most fields that a message lists.
const MAX_FIELDS: usize = 3;

/// An object that is not as the release has it.
struct Drift {
    object: Object,
    live: Option<Value>,
    /// What to apply.
    body: Value,
    /// JSON pointers; none if the object is missing.
    fields: Vec<String>,
}

impl Drift {
    fn describe(&self) -> String {
        match self.fields.len() {
            0 => "deleted".into(),
            count if count > MAX_FIELDS => format!(
                "changed at {} and {} more",
                self.fields[..MAX_FIELDS].join(", "),
                count - MAX_FIELDS
            ),
            _ => format!("changed at {}", self.fields.join(", ")),
        }
    }
}

impl Worker {
    /// Settles the doubt about objects that were just read. Returns false if the records must be looked at again.
    pub(super) async fn check_drift(
        &mut self,
        read: Vec<(Target, Option<Value>)>,
        custody: Custody,
    ) -> Result<bool> {
        let (resource, ledger) = (self.release.resource.clone(), &self.status.ledger);
        let stalled = self
            .setback
            .as_ref()
            .is_some_and(|setback| setback.obstacle.reason == "ImmutableField");
        let was_there = |target: &Target| {
            self.upkeep.objects.get(&target.id).is_some_and(|tracked| tracked.known.is_some())
        };
        if stalled && read.iter().any(|(target, live)| live.is_none() && was_there(target)) {
            // Deleting the object is one way out, so the upgrade gets to create it.
            read.iter().for_each(|(target, live)| self.note(target, live.as_ref(), String::new()));
            self.upkeep.doubt_all();
            self.reconsider();
            return Ok(false);
        }
        // After a failure halfway, the objects are rightly not those of the deployed revision.
        let is_comparable = custody == Custody::Settled
            || custody == Custody::Failed
                && ledger.attempt.as_ref().is_some_and(|attempt| attempt.harmless);
        let mut bodies = match is_comparable {
            true => self.deployed_bodies().await?,
            false => HashMap::new(),
        };
        let mut drifts = Vec::new();
        for (target, live) in read {
            match bodies.remove(&target.id) {
                Some(body) if live.is_none() && expires(&body) => self.note_expired(&target),
                Some(body) if resource.drift_mode() != DriftMode::Disabled => {
                    drifts.extend(self.compare(Object { target, body }, live).await?)
                }
                _ => self.note(&target, live.as_ref(), String::new()),
            }
        }
        if resource.drift_mode() == DriftMode::Report || resource.suspend() {
            drifts.drain(..).for_each(|drift| {
                self.note(&drift.object.target, drift.live.as_ref(), drift.describe())
            });
        }
        if drifts.is_empty() {
            return Ok(true);
        }
        let history = self.records.history.0.clone();
        self.records.forget();
        if self.observe().await? != custody || self.records.history.0 != history {
            return Ok(false);
        }
        self.begin().await?;
        let (mut revived, mut failure) = (false, None);
        for drift in drifts {
            revived |= drift.live.is_none();
            if let Err(error) = self.repair(&drift).await {
                self.note(&drift.object.target, drift.live.as_ref(), drift.describe());
                self.upkeep
                    .objects
                    .entry(drift.object.target.id)
                    .and_modify(|tracked| tracked.in_doubt = true);
                failure.get_or_insert(error);
            }
        }
        // An uninstall may have begun since we looked, and missed what we created.
        if revived {
            self.records.forget();
        }
        failure.map_or(Ok(!revived), Err)
    }

    async fn compare(&mut self, object: Object, live: Option<Value>) -> Result<Option<Drift>> {
        let release = self.release.clone();
        let Some(live) = live else {
            if release.ignores(&object.target.id) {
                self.note_expired(&object.target);
                return Ok(None);
            }
            return Ok(Some(Drift {
                body: object.body.clone(),
                object,
                live: None,
                fields: Vec::new(),
            }));
        };
        if let Some(owner) = ownership::owner_of(&live).filter(|_| !release.owns(&live)) {
            let taken = Sighting {
                health: Health::Failed(format!("release {owner} has taken it over")),
                ..sight(&live)
            };
            self.note(&object.target, None, String::new());
            self.upkeep
                .objects
                .entry(object.target.id)
                .and_modify(|tracked| tracked.known = Some(taken));
            return Ok(None);
        }
        let mut fields = Vec::new();
        let body = release.adapt(&object, Some(&live), Purpose::Repair).await?;
        if !release.ignores(&object.target.id) && deleted_at(&live).is_none() {
            fields = fields::differences(&body, &live);
        }
        // Only the server knows whether that is more than its own defaults and webhooks at work.
        if !fields.is_empty() {
            match release.apply(&object, body.clone(), Some(&live), Mode::DryRun).await {
                Ok(repaired) => fields = fields::changes(&live, &repaired.live),
                Err(error) if error.is_transient() => return Err(error),
                Err(_) => {}
            }
        }
        if fields.is_empty() {
            self.upkeep.accept(&object.target.id, &live);
            return Ok(None);
        }
        Ok(Some(Drift { object, live: Some(live), body, fields }))
    }

    async fn repair(&mut self, drift: &Drift) -> Result<()> {
        let target = &drift.object.target;
        let Some(tracked) = self.upkeep.objects.get_mut(&target.id) else { return Ok(()) };
        let mut fight = tracked.fight;
        if let Err(until) = fight.admit(Instant::now()) {
            let words = self.give_way(target, drift.live.as_ref(), &drift.fields);
            self.note(target, drift.live.as_ref(), drift.describe());
            self.upkeep
                .objects
                .entry(target.id.clone())
                .and_modify(|tracked| tracked.truce = Some((until, words)));
            self.wake_at(until);
            return Ok(());
        }
        tracked.revived |= drift.live.is_none();
        let mut body = drift.body.clone();
        if let Some(live) = &drift.live {
            body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        }
        let applied =
            self.release.apply(&drift.object, body, drift.live.as_ref(), Mode::Real).await?;
        self.upkeep.accept(&target.id, &applied.live);
        self.upkeep.objects.entry(target.id.clone()).and_modify(|tracked| tracked.fight = fight);
        self.cx.metrics.drift_repaired();
        self.announce("DriftRepaired", &format!("{target} was {}", drift.describe()));
        Ok(())
    }

    fn give_way(&self, target: &Target, live: Option<&Value>, fields: &[String]) -> String {
        let rival = live.and_then(|live| fields::rival(live, fields));
        let who =
            rival.map_or("something else".into(), |rival| format!("the field manager {rival}"));
        let what = if live.is_some() { "changing" } else { "deleting" };
        self.redact(&format!("{who} keeps {what} {target}, so repairs have backed off"))
    }

    /// Notes how an object is, whether or not that is as it should be.
    fn note(&mut self, target: &Target, live: Option<&Value>, drift: String) {
        if let Some(tracked) = self.upkeep.objects.get_mut(&target.id) {
            (tracked.known, tracked.in_doubt, tracked.drift, tracked.truce) =
                (live.map(sight), false, drift, None);
        }
    }

    /// Notes an object that is allowed to be gone. A Job that was seen to fail stays failed.
    fn note_expired(&mut self, target: &Target) {
        if let Some(tracked) = self.upkeep.objects.get_mut(&target.id) {
            let failed =
                tracked.known.take().filter(|known| matches!(known.health, Health::Failed(_)));
            tracked.known =
                failed.or(Some(Sighting { version: 0, fingerprint: 0, health: Health::Healthy }));
            tracked.in_doubt = false;
        }
    }

    /// Lists the chart's CRDs in status, and watches them.
    pub(super) async fn follow_crds(&mut self, changes: &[CrdChange]) {
        self.status.crds = changes.iter().map(CrdChange::entry).collect();
        self.upkeep
            .crds
            .retain(|name, _| changes.iter().any(|change| change.target.id.name == *name));
        for CrdChange { target, .. } in changes {
            if !self.upkeep.crds.contains_key(&target.id.name) {
                let sink = self.mailbox.sink(|mail, notice| {
                    // The first generation is the one that was just created, or read.
                    mail.crds |= !matches!(notice, Notice::Changed(crd) if crd["metadata"]["generation"] == 1);
                });
                let subscription = self
                    .cx
                    .watches
                    .subscribe(&target.kind, View::Metadata, "", &target.id.name, sink)
                    .await;
                self.upkeep.crds.insert(target.id.name.clone(), Tracked::new(target, subscription));
            }
        }
    }

    /// Puts back the deployed chart's CRDs that somebody changed or deleted.
    pub(super) async fn tend_crds(&mut self, crds: &[Value], chart: &status::Chart) -> Result<()> {
        let changes = self.release.survey_crds(crds, chart, false).await?;
        self.follow_crds(&changes).await;
        for (index, change) in changes.iter().enumerate() {
            let Some(tracked) = self.upkeep.crds.get_mut(&change.target.id.name) else { continue };
            tracked.truce = None;
            let Verdict::Apply(body) = &change.verdict else { continue };
            if self.release.resource.drift_mode() != DriftMode::Repair {
                self.status.crds[index].message = "differs from the chart's".into();
            } else if let Err(until) = tracked.fight.admit(Instant::now()) {
                let fields = change
                    .live
                    .as_ref()
                    .map(|live| fields::differences(body, live))
                    .unwrap_or_default();
                let words = self.give_way(&change.target, change.live.as_ref(), &fields);
                self.status.crds[index].message.clone_from(&words);
                self.upkeep
                    .crds
                    .entry(change.target.id.name.clone())
                    .and_modify(|tracked| tracked.truce = Some((until, words)));
            } else {
                self.begin().await?;
                self.release.apply_crd(change, Mode::Real).await?;
                self.cx.metrics.drift_repaired();
                self.announce(
                    "DriftRepaired",
                    &format!("{} was not as the chart has it", change.target),
                );
            }
        }
        Ok(())
    }
}
