//! Applies a chart's CRDs, and keeps them as the deployed chart has them.
//!
//! No record need hold a CRD, so it takes a render to know what one should be. A change of a CRD therefore only asks
//! for the inputs to be looked at again, and that ends in [`Worker::tend_crds`].

use hrr_crd::{DriftMode, status};
use hrr_objects::crd::Verdict;
use hrr_objects::fields;
use serde_json::Value;
use tokio::time::Instant;

use super::upkeep::Tracked;
use super::worker::Worker;
use crate::cluster::{Mode, Notice, View, meta};
use crate::error::Result;
use crate::plan::{CrdChange, in_parallel};

impl Worker {
    /// Carries out the verdicts, and follows the CRDs from now on.
    pub(super) async fn apply_crds(&mut self, changes: &[CrdChange]) -> Result<()> {
        self.follow_crds(changes).await;
        let applies = changes.iter().map(|change| self.release.apply_crd(change, Mode::Real));
        for (index, applied) in in_parallel(applies.collect()).await?.into_iter().enumerate() {
            self.recognise_crd(index, applied);
        }
        Ok(())
    }

    fn recognise_crd(&mut self, index: usize, applied: Option<Value>) {
        if let Some(live) = applied {
            self.status.crds[index].uid = Some(meta(&live, "uid").into());
        }
    }

    /// Lists the chart's CRDs in status, and watches them.
    async fn follow_crds(&mut self, changes: &[CrdChange]) {
        self.status.crds = changes.iter().map(CrdChange::entry).collect();
        self.upkeep
            .crds
            .retain(|name, _| changes.iter().any(|change| change.target.id.name == *name));
        for CrdChange { target, .. } in changes {
            if let Some(tracked) = self.upkeep.crds.get_mut(&target.id.name) {
                tracked.truce = None;
                continue;
            }
            let sink = self.mailbox.sink(|mail, notice| {
                // The first generation is the one that was just created, or read.
                mail.crds |=
                    !matches!(notice, Notice::Changed(crd) if crd["metadata"]["generation"] == 1);
            });
            let subscription = self
                .cx
                .watches
                .subscribe(&target.kind, View::Metadata, "", &target.id.name, sink)
                .await;
            self.upkeep.crds.insert(target.id.name.clone(), Tracked::new(target, subscription));
        }
    }

    /// Puts back the deployed chart's CRDs that somebody changed or deleted.
    pub(super) async fn tend_crds(&mut self, crds: &[Value], chart: &status::Chart) -> Result<()> {
        let changes = self.release.survey_crds(crds, chart, &self.status.crds, false).await?;
        self.follow_crds(&changes).await;
        for (index, change) in changes.iter().enumerate() {
            let (target, live) = (&change.target, change.live.as_ref());
            let Some(tracked) = self.upkeep.crds.get_mut(&target.id.name) else { continue };
            let Verdict::Apply(body) = &change.verdict else { continue };
            if self.release.resource.drift_mode() != DriftMode::Repair {
                self.status.crds[index].message = "differs from the chart's".into();
            } else if let Err(until) = tracked.fight.admit(Instant::now()) {
                let mut fields = live.map_or(Vec::new(), |live| fields::differences(body, live));
                fields.retain(|field| field.starts_with("/spec/"));
                let words = self.give_way(target, live, &fields);
                self.status.crds[index].message.clone_from(&words);
                self.upkeep
                    .crds
                    .entry(target.id.name.clone())
                    .and_modify(|tracked| tracked.truce = Some((until, words)));
            } else {
                self.begin().await?;
                let applied = self.release.apply_crd(change, Mode::Real).await?;
                self.recognise_crd(index, applied);
                self.cx.metrics.drift_repaired();
                self.announce("DriftRepaired", &format!("{target} was not as the chart has it"));
            }
        }
        Ok(())
    }

    /// Looks again at the CRDs whose back-off has ended, and wakes the task for the others.
    pub(super) fn end_crd_truces(&mut self) {
        let mut alarms = Vec::new();
        for tracked in self.upkeep.crds.values_mut() {
            if tracked.truce.take_if(|(until, _)| *until <= Instant::now()).is_some() {
                self.mailbox.post(|mail| mail.crds = true);
            }
            alarms.extend(tracked.truce.as_ref().map(|(until, _)| *until));
        }
        alarms.into_iter().for_each(|alarm| self.wake_at(alarm));
    }
}
