//! Tells how the deployed objects are doing, and why those that are unwell are so.

use std::time::Duration;

use hrr_crd::status::{self, Health as Grade};
use hrr_objects::health::{self, Health};
use serde_json::Value;
use tokio::time::Instant;

use super::custody::Custody;
use super::pacing;
use super::worker::Worker;
use crate::cluster::{Target, kinds, meta};
use crate::error::Result;

/// How long a workload may be unwell before its pods are asked why, and how often they are asked again.
const FIRST_DIAGNOSIS: Duration = Duration::from_secs(2);
const LONGEST_DIAGNOSIS_PAUSE: Duration = Duration::from_secs(60);
const MAX_PODS: &str = "50";

/// What a workload's pods last said about it.
pub struct Diagnosis {
    unwell_since: Instant,
    due: Instant,
    finding: Option<String>,
}

impl Worker {
    /// Puts in status the health of its objects, which are at these targets unless their kind is gone.
    pub(super) async fn assess_all(&mut self, targets: &[Option<Target>]) -> Result<()> {
        for (index, target) in targets.iter().enumerate() {
            let (health, message, drift) = match target {
                Some(target) => self.assess(target, index).await?,
                None => (Grade::Missing, "its kind is not served".into(), String::new()),
            };
            let (message, drift) = (self.redact(&message), self.redact(&drift));
            let entry = &mut self.status.objects[index];
            (entry.health, entry.message, entry.drift) = (Some(health), message, drift);
        }
        Ok(())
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
            None if tracked.in_doubt && drift.is_empty() => {
                let status::Object { health, message, .. } = &self.status.objects[index];
                return Ok((health.unwrap_or(Grade::Progressing), message.clone(), drift));
            }
            None => return Ok((Grade::Missing, "it does not exist".into(), drift)),
        };
        // Pods say nothing about a Job that has expired, or about a change that has not reached them.
        let has_expired = tracked.known.as_ref().is_some_and(|known| known.version == 0);
        if has_expired
            || why == health::UNOBSERVED
            || !matches!(target.id.group.as_str(), "apps" | "batch")
        {
            tracked.diagnosis = None;
            return Ok((grade, why, drift));
        }
        let now = Instant::now();
        // After a restart, status already has the finding, and must not lose it for a moment.
        let reported = &self.status.objects[index];
        let is_news = grade == Grade::Progressing
            && (reported.health != Some(grade) || reported.message == health::UNOBSERVED);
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
        let client = &self.release.client;
        let pods = client.items(&kinds::POD, &target.id.namespace, &query).await.ok()?;
        if !pods.is_empty() || target.id.kind == "Deployment" {
            return health::pod_trouble(&pods);
        }
        // Other workloads say only in events why they cannot create pods.
        let about = format!("involvedObject.uid={},reason=FailedCreate", meta(live, "uid"));
        let kind = self.release.catalog.kind("v1", "Event")?;
        let events = client.items(kind, &target.id.namespace, &[("fieldSelector", &about)]).await;
        Some(events.ok()?.last()?["message"].as_str()?.into())
    }

    /// Notes when the deployed revision first becomes healthy, or runs out of time to. Returns false on the latter.
    pub(super) fn judge_revision(&mut self, custody: Custody) -> bool {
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
