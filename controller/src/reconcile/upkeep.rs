//! Follows the deployed objects for as long as the release exists.
//!
//! Of each object only a fingerprint and its health are kept. A watch event with a known fingerprint costs no
//! request; any other puts the object in doubt, and it is read as the release and checked for drift.

use std::collections::HashMap;

use hrr_objects::health::{self, Health};
use hrr_objects::{ObjectId, fields};
use serde_json::Value;
use tokio::time::Instant;

use super::custody::Custody;
use super::health::Diagnosis;
use super::mailbox::{News, Sighting};
use super::pacing::Fight;
use super::worker::Worker;
use crate::cluster::{Notice, Subscription, Target, View, version};
use crate::error::Result;
use crate::plan::{in_parallel, locate};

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
    /// How it was doing when the watch saw it go.
    pub deleted_as: Option<Health>,
    pub diagnosis: Option<Diagnosis>,
    subscription: (String, Subscription),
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
            deleted_as: None,
            diagnosis: None,
            subscription: (target.kind.api_version.clone(), subscription),
        }
    }

    fn take_in(&mut self, news: News) {
        self.deleted_as = None;
        match (&mut self.known, news) {
            (Some(known), News::Changed(seen)) if seen.version <= known.version => {}
            (Some(known), News::Changed(seen)) if seen.fingerprint == known.fingerprint => {
                *known = seen
            }
            (_, News::Deleted(last)) => (self.in_doubt, self.deleted_as) = (true, Some(last)),
            _ => self.in_doubt = true,
        }
    }
}

impl Upkeep {
    /// Notes a live object as being in order.
    pub fn accept(&mut self, id: &ObjectId, live: &Value) {
        if let Some(tracked) = self.objects.get_mut(id) {
            (tracked.known, tracked.in_doubt, tracked.truce) = (Some(sight(live)), false, None);
            (tracked.drift, tracked.deleted_as) = <_>::default();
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
            let news = match notice {
                Notice::Changed(live) => News::Changed(sight(live)),
                Notice::Deleted(last) => News::Deleted(health::of(last)),
                Notice::Gap => News::Lost,
            };
            mail.objects.insert(id.clone(), news);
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
        // Health is told even if a repair fails.
        let mut checked = Ok(true);
        if !doubted.is_empty() {
            let live =
                in_parallel(doubted.iter().map(|target| self.release.read(target)).collect())
                    .await?;
            checked = self.check_drift(doubted.into_iter().zip(live).collect(), custody).await;
        }
        self.assess_all(&targets).await?;
        // A rollback that has become due comes before another try at a repair.
        if self.judge_revision(custody) { checked } else { Ok(false) }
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
            news.remove(&target.id).into_iter().for_each(|news| tracked.take_in(news));
            match &tracked.truce {
                Some((until, _)) if *until > now => alarms.push(*until),
                Some(_) => tracked.in_doubt = true,
                None => {}
            }
            doubted.extend(tracked.in_doubt.then(|| target.clone()));
        }
        self.end_crd_truces();
        alarms.into_iter().for_each(|alarm| self.wake_at(alarm));
        doubted
    }
}
