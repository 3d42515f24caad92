//! Holds a plan until a person approves exactly that plan.

use hrr_crd::{annotations, status};

use super::worker::Worker;
use crate::error::Result;
use crate::plan::Plan;

impl Worker {
    /// Returns the plan if it may be carried out, and otherwise shows it in status.
    pub(super) async fn clear(&mut self, mut plan: Plan) -> Result<Option<Plan>> {
        let Some(why) = plan.demand(&self.release) else { return Ok(Some(plan)) };
        let digest = plan.digest(&self.release);
        let approved = self.release.resource.annotation(annotations::APPROVED_PLAN);
        if approved.is_some_and(|approved| approved.trim() == digest) {
            // A person has looked, so the cluster may cause a few more upgrades.
            plan.revision.followed = 0;
            return Ok(Some(plan));
        }
        self.await_approval(plan, why, digest).await.map(|()| None)
    }

    /// Shows the plan in status, and keeps what it takes to make exactly this plan again.
    async fn await_approval(&mut self, plan: Plan, why: String, digest: String) -> Result<()> {
        let release = &self.release;
        let before = release.earlier_bodies(&self.records.history, &mut self.redactor).await?;
        let summary = plan.summary(why, &plan.steps(release, &before).await?);
        self.status.plan = Some(status::Plan {
            digest,
            summary: summary.iter().map(|line| self.redact(line)).collect(),
            memo: Some(plan.draft.memo.save(release, &self.status).await?),
        });
        self.status.asked = self.redact_asked(plan.draft.asked);
        self.inputs.settle(self.release.resource.interval());
        self.clear_setback();
        Ok(())
    }
}
