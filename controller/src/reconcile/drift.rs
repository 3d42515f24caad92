//! Finds and undoes drift of the release's objects.
//!
//! A repair reads the object, then the records, and then writes on condition that the object is still as it was read.
//! Helm's CLI writes its record before it touches an object, so its work is never taken for drift.

use std::collections::HashMap;

use hrr_crd::DriftMode;
use hrr_crd::status::Health as Grade;
use hrr_objects::health::Health;
use hrr_objects::{fields, ownership};
use serde_json::Value;
use tokio::time::Instant;

use super::custody::Custody;
use super::mailbox::Sighting;
use super::setback::Remedy;
use super::upkeep::sight;
use super::worker::Worker;
use crate::cluster::{Mode, Target, deleted_at};
use crate::error::Result;
use crate::plan::{Object, Purpose, expires};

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
        if let Some(is_done) = self.yield_to_stalled_upgrade(&read) {
            return Ok(is_done);
        }
        // After a failure halfway, the objects are rightly not those of the deployed revision.
        let is_comparable = custody == Custody::Settled
            || custody == Custody::Failed
                && self.status.ledger.attempt.as_ref().is_some_and(|attempt| attempt.harmless);
        let mut bodies = match is_comparable {
            true => self.deployed_bodies().await?,
            false => HashMap::new(),
        };
        let resource = self.release.resource.clone();
        // One object's trouble must not hold up the others: one of them may be the webhook that it lacks.
        let (mut drifts, mut failure) = (Vec::new(), None);
        for (target, live) in read {
            match bodies.remove(&target.id) {
                Some(body) if live.is_none() && self.has_expired(&target, &body) => {
                    self.note_expired(&target)
                }
                Some(body) if resource.drift_mode() != DriftMode::Disabled => {
                    match self.compare(Object::new(target, body), live).await {
                        Ok(drift) => drifts.extend(drift),
                        Err(error) => failure = failure.or(Some(error)),
                    }
                }
                _ => self.note(&target, live.as_ref(), String::new()),
            }
        }
        if resource.drift_mode() == DriftMode::Report || resource.suspend() {
            drifts.drain(..).for_each(|drift| {
                self.note(&drift.object.target, drift.live.as_ref(), drift.describe())
            });
        }
        let is_done = drifts.is_empty() || self.repair_all(drifts, custody).await?;
        failure.filter(|_| is_done).map_or(Ok(is_done), Err)
    }

    /// Deleting an object is one way out of a change to its immutable fields, so the upgrade gets to create it.
    /// Returns what [`Worker::check_drift`] does, if that is the case.
    fn yield_to_stalled_upgrade(&mut self, read: &[(Target, Option<Value>)]) -> Option<bool> {
        if !self.awaits(Remedy::Deletion) {
            return None;
        }
        let was_there = |target: &Target| {
            self.upkeep.objects.get(&target.id).is_some_and(|tracked| tracked.known.is_some())
        };
        if !read.iter().any(|(target, live)| live.is_none() && was_there(target)) {
            return self.inputs.is_fetching().then_some(true);
        }
        read.iter().for_each(|(target, live)| self.note(target, live.as_ref(), String::new()));
        self.upkeep.doubt_all();
        self.reconsider();
        Some(false)
    }

    /// Returns false if the records, or an object that changed again meanwhile, must be looked at again.
    async fn repair_all(&mut self, drifts: Vec<Drift>, custody: Custody) -> Result<bool> {
        let history = self.records.history.0.clone();
        self.records.forget();
        if self.observe().await? != custody || self.records.history.0 != history {
            return Ok(false);
        }
        self.begin().await?;
        let (mut is_done, mut failure) = (true, None);
        for drift in drifts {
            // An uninstall may have begun since we looked, and missed what we created.
            if drift.live.is_none() {
                self.records.forget();
            }
            match self.repair(&drift).await {
                Ok(()) => is_done &= drift.live.is_some(),
                Err(error) if error.is_race() => is_done = false,
                Err(error) => {
                    self.note(&drift.object.target, drift.live.as_ref(), drift.describe());
                    self.upkeep
                        .objects
                        .entry(drift.object.target.id)
                        .and_modify(|tracked| tracked.in_doubt = true);
                    failure.get_or_insert(error);
                }
            }
        }
        failure.map_or(Ok(is_done), Err)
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

    /// The words for backing off from another writer of these fields.
    pub(super) fn give_way(
        &self,
        target: &Target,
        live: Option<&Value>,
        fields: &[String],
    ) -> String {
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

    /// Whether a missing object is a Job that its TTL removed. If nobody saw it go, it is not run again on a guess.
    fn has_expired(&self, target: &Target, body: &Value) -> bool {
        let tracked = self.upkeep.objects.get(&target.id);
        let last = tracked.and_then(|tracked| tracked.deleted_as.as_ref());
        expires(body) && !matches!(last, Some(Health::Progressing(_)))
    }

    /// Notes an object that is allowed to be gone. A Job that was seen to fail stays failed.
    fn note_expired(&mut self, target: &Target) {
        let Some(tracked) = self.upkeep.objects.get_mut(&target.id) else { return };
        let reported = self.status.objects.iter().find(|object| {
            (&object.kind, &object.namespace, &object.name, object.health)
                == (&target.id.kind, &target.id.namespace, &target.id.name, Some(Grade::Failed))
        });
        let reported = reported.map(|object| Health::Failed(object.message.clone()));
        let seen = tracked.known.take().map(|known| known.health);
        let mut evidence = [reported, tracked.deleted_as.clone(), seen].into_iter().flatten();
        let failed = evidence.find(|health| matches!(health, Health::Failed(_)));
        let health = failed.filter(|_| target.id.kind == "Job").unwrap_or(Health::Healthy);
        tracked.known = Some(Sighting { version: 0, fingerprint: 0, health });
        tracked.in_doubt = false;
    }
}
