//! Follows the deployed objects for as long as the release exists.
//!
//! Of each object only a fingerprint and its health are kept. A watch event with a known fingerprint costs no
//! request; any other puts the object in doubt, and it is read as the release and checked for drift.

use std::collections::HashMap;
use std::time::Duration;

use hrr_crd::DriftMode;
use hrr_crd::status::{self, Health as Grade};
use hrr_objects::health::{self, Health};
use hrr_objects::{ObjectId, fields};
use serde_json::Value;
use tokio::time::Instant;

use super::custody::Custody;
use super::mailbox::Sighting;
use super::pacing::{self, Fight};
use super::worker::Worker;
use crate::cluster::{Notice, Subscription, Target, View, kinds, version};
use crate::error::Result;
use crate::plan::{in_parallel, locate};

/// How long a workload may be unwell before its pods are asked why, and how often they are asked again.
const FIRST_DIAGNOSIS: Duration = Duration::from_secs(2);
const LONGEST_DIAGNOSIS_PAUSE: Duration = Duration::from_secs(60);
const MAX_PODS: &str = "50";

#[derive(Default)]
pub struct Upkeep {
    pub objects: HashMap<ObjectId, Tracked>,
    /// Whether the deployed revision has had its `timeout` and never been healthy.
    pub overdue: bool,
    pub crds: HashMap<String, Tracked>,
}

pub struct Tracked {
    /// The object when it was last known to be in order, with its health since. `None` if it is missing.
    pub known: Option<Sighting>,
    /// Whether it must be read again.
    pub in_doubt: bool,
    /// How it differs, while that is not repaired.
    pub drift: String,
    pub fight: Fight,
    /// When repairs go on, while they have given way to another writer, and the words for that.
    pub truce: Option<(Instant, String)>,
    /// Whether we created it again and have not yet seen that the release still exists.
    pub revived: bool,
    diagnosis: Option<Diagnosis>,
    subscription: (String, Subscription),
}

struct Diagnosis {
    unwell_since: Instant,
    due: Instant,
    finding: Option<String>,
}

impl Tracked {
    pub fn new(target: &Target, subscription: Subscription) -> Self {
        Self {
            known: None,
            in_doubt: true,
            drift: String::new(),
            fight: Fight::default(),
            truce: None,
            revived: false,
            diagnosis: None,
            subscription: (target.kind.api_version.clone(), subscription),
        }
    }

    fn take_in(&mut self, sighting: Option<Sighting>) {
        match (&mut self.known, sighting) {
            (Some(known), Some(seen)) if seen.version <= known.version => {}
            (Some(known), Some(seen)) if seen.fingerprint == known.fingerprint => *known = seen,
            _ => self.in_doubt = true,
        }
    }
}

impl Upkeep {
    /// Notes a live object as being in order.
    pub fn accept(&mut self, id: &ObjectId, live: &Value) {
        if let Some(tracked) = self.objects.get_mut(id) {
            (tracked.known, tracked.in_doubt, tracked.truce) = (Some(sight(live)), false, None);
            tracked.drift.clear();
        }
    }

    pub fn doubt_all(&mut self) {
        for tracked in self.objects.values_mut().chain(self.crds.values_mut()) {
            (tracked.in_doubt, tracked.fight) = (true, Fight::default());
        }
    }

    pub fn contest(&self) -> Option<&str> {
        let truces = self
            .objects
            .values()
            .chain(self.crds.values())
            .filter_map(|tracked| tracked.truce.as_ref());
        truces.map(|(_, words)| words.as_str()).min()
    }
}

pub fn sight(live: &Value) -> Sighting {
    Sighting {
        version: version(live),
        fingerprint: fields::fingerprint(live),
        health: health::of(live),
    }
}

impl Worker {
    /// Watches one of the release's objects. Returns whether it was watched already.
    pub(super) async fn track(&mut self, target: &Target) -> bool {
        if self
            .upkeep
            .objects
            .get(&target.id)
            .is_some_and(|tracked| tracked.subscription.0 == target.kind.api_version)
        {
            return true;
        }
        let id = target.id.clone();
        let sink = self.mailbox.sink(move |mail, notice| {
            let sighting =
                if let Notice::Changed(live) = notice { Some(sight(live)) } else { None };
            mail.objects.insert(id.clone(), sighting);
        });
        let subscription = self
            .cx
            .watches
            .subscribe(&target.kind, View::Managed, &target.id.namespace, &target.id.name, sink)
            .await;
        self.upkeep.objects.insert(target.id.clone(), Tracked::new(target, subscription));
        false
    }

    /// Checks the objects that are in doubt and notes everyone's health. Returns false if the records must be looked
    /// at again first.
    pub(super) async fn tend(&mut self, custody: Custody) -> Result<bool> {
        if self.status.ledger.deployed.is_none() {
            return Ok(true);
        }
        // Whoever may lose the finalizer, as by `kubectl replace`, must not lose the uninstall.
        self.set_finalizer(true).await?;
        let catalog = self.release.catalog.clone();
        let targets: Vec<_> = self
            .status
            .objects
            .iter()
            .map(|object| locate(object, &catalog).ok().flatten())
            .collect();
        let doubted = self.gather_doubts(targets.iter().flatten().collect(), custody).await;
        let mut is_done = true;
        if !doubted.is_empty() {
            let live =
                in_parallel(doubted.iter().map(|target| self.release.read(target)).collect())
                    .await?;
            is_done = self.check_drift(doubted.into_iter().zip(live).collect(), custody).await?;
        }
        for (index, target) in targets.iter().enumerate() {
            let (health, message, drift) = match target {
                Some(target) => self.assess(target, index).await?,
                None => (Grade::Missing, "its kind is not served".into(), String::new()),
            };
            let (message, drift) = (self.redact(&message), self.redact(&drift));
            let entry = &mut self.status.objects[index];
            (entry.health, entry.message, entry.drift) = (Some(health), message, drift);
        }
        Ok(self.judge_revision(custody) && is_done)
    }

    async fn gather_doubts(&mut self, targets: Vec<&Target>, custody: Custody) -> Vec<Target> {
        for target in &targets {
            self.track(target).await;
        }
        if self.upkeep.objects.len() > targets.len() && custody == Custody::Settled {
            let wanted: std::collections::HashSet<_> =
                targets.iter().map(|target| &target.id).collect();
            self.upkeep.objects.retain(|id, _| wanted.contains(id));
        }
        let mut news = std::mem::take(&mut self.mailbox.open().objects);
        let (now, mut doubted, mut alarms) = (Instant::now(), Vec::new(), Vec::new());
        for target in targets {
            let Some(tracked) = self.upkeep.objects.get_mut(&target.id) else { continue };
            tracked.revived &= custody != Custody::Settled;
            news.remove(&target.id).into_iter().for_each(|sighting| tracked.take_in(sighting));
            match &tracked.truce {
                Some((until, _)) if *until > now => alarms.push(*until),
                Some(_) => tracked.in_doubt = true,
                None => {}
            }
            doubted.extend(tracked.in_doubt.then(|| target.clone()));
        }
        for tracked in self.upkeep.crds.values_mut() {
            match &tracked.truce {
                Some((until, _)) if *until > now => alarms.push(*until),
                Some(_) if self.release.resource.drift_mode() == DriftMode::Repair => {
                    tracked.truce = None;
                    self.mailbox.post(|mail| mail.crds = true);
                }
                _ => tracked.truce = None,
            }
        }
        alarms.into_iter().for_each(|alarm| self.wake_at(alarm));
        doubted
    }

    /// An object's health, the reason for it, and its drift.
    async fn assess(&mut self, target: &Target, index: usize) -> Result<(Grade, String, String)> {
        let Some(tracked) = self.upkeep.objects.get_mut(&target.id) else {
            return Ok((Grade::Progressing, String::new(), String::new()));
        };
        let drift = tracked.drift.clone();
        let (grade, why) = match tracked.known.as_ref().map(|known| known.health.clone()) {
            Some(Health::Progressing(why)) => (Grade::Progressing, why),
            Some(Health::Failed(why)) => (Grade::Failed, why),
            Some(Health::Healthy) => {
                tracked.diagnosis = None;
                return Ok((Grade::Healthy, String::new(), drift));
            }
            // It is about to be looked at again.
            None if tracked.in_doubt => {
                let status::Object { health, message, .. } = &self.status.objects[index];
                return Ok((health.unwrap_or(Grade::Progressing), message.clone(), drift));
            }
            None => return Ok((Grade::Missing, "it does not exist".into(), drift)),
        };
        if !matches!(target.id.group.as_str(), "apps" | "batch") {
            return Ok((grade, why, drift));
        }
        let now = Instant::now();
        // After a restart, status already has the finding, and must not lose it for a moment.
        let is_news =
            self.status.objects[index].health != Some(grade) && grade == Grade::Progressing;
        let due = if is_news { now + FIRST_DIAGNOSIS } else { now };
        let mut diagnosis =
            tracked.diagnosis.take().unwrap_or(Diagnosis { unwell_since: now, due, finding: None });
        if diagnosis.due <= now {
            diagnosis.finding = match self.release.read(target).await? {
                Some(live) => self.pod_trouble(target, &live).await,
                None => None,
            };
            diagnosis.due = now
                + (diagnosis.unwell_since.elapsed() / 2)
                    .clamp(FIRST_DIAGNOSIS, LONGEST_DIAGNOSIS_PAUSE);
        }
        self.wake_at(diagnosis.due);
        let message =
            diagnosis.finding.as_ref().map_or(why.clone(), |finding| format!("{why}; {finding}"));
        self.upkeep
            .objects
            .entry(target.id.clone())
            .and_modify(|tracked| tracked.diagnosis = Some(diagnosis));
        Ok((grade, message, drift))
    }

    /// What is wrong with a workload's pods, if the release may see them.
    pub(super) async fn pod_trouble(&self, target: &Target, live: &Value) -> Option<String> {
        if target.kind == *kinds::POD {
            return None;
        }
        let selector = health::pod_selector(live)?;
        let query = [("labelSelector", selector.as_str()), ("limit", MAX_PODS)];
        health::pod_trouble(
            &self.release.client.items(&kinds::POD, &target.id.namespace, &query).await.ok()?,
        )
    }

    /// Notes when the deployed revision first becomes healthy, or runs out of time to. Returns false on the latter.
    fn judge_revision(&mut self, custody: Custody) -> bool {
        let ledger = &mut self.status.ledger;
        let Some(deployed) = ledger
            .deployed
            .as_mut()
            .filter(|deployed| custody == Custody::Settled && !deployed.proven)
        else {
            return true;
        };
        if self.status.objects.iter().all(|object| object.health == Some(Grade::Healthy)) {
            (deployed.proven, ledger.fallback, self.upkeep.overdue) = (true, None, false);
            return true;
        }
        let since = deployed.since.as_ref().map(|since| since.0).unwrap_or_default();
        let deadline = pacing::deadline(since, self.release.resource.timeout());
        let overdue = deadline <= Instant::now();
        if !overdue {
            self.wake_at(deadline);
        }
        std::mem::replace(&mut self.upkeep.overdue, overdue) || !overdue
    }
}
