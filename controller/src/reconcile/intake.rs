//! Takes in what has changed since the last pass, and drops what that puts in doubt.

use std::sync::Arc;

use hrr_crd::{HelmRenderedRelease, annotations};
use kube::ResourceExt;
use tokio::time::Instant;

use super::worker::Worker;
use super::{identity, pacing};

impl Worker {
    /// Takes in a new version of the resource, and changes of what the last render depended on.
    pub(super) fn read_mail(&mut self) {
        let mailbox = self.mailbox.clone();
        let mut mail = mailbox.open();
        let posted = mail.resource.take().filter(|(resource, _)| self.receive(resource.clone()));
        self.resource_seen = posted.map_or_else(Instant::now, |(_, seen)| seen);
        let before = std::mem::replace(&mut self.release.resource, self.latest.clone());
        let resource = self.latest.clone();
        if resource.metadata.generation != before.metadata.generation {
            self.release.client = self.cx.client.impersonating(&identity::user(&resource));
            self.start_over();
        }
        let request = resource.annotation(annotations::RECONCILE_AT);
        if request.is_some() && request != self.status.last_handled_reconcile_at.as_deref() {
            self.status.last_handled_reconcile_at = request.map(Into::into);
            self.status.ledger.rejected = None;
            self.status.ledger.hold.iter_mut().for_each(|hold| hold.generation = None);
            self.inputs.forced = true;
            self.records.forget();
            self.start_over();
        }
        // Such as an approval.
        if resource.annotations() != before.annotations()
            && (self.status.plan.is_some() || self.setback.is_some())
        {
            self.reconsider();
        }
        if std::mem::take(&mut mail.crds) && self.plan.is_none() {
            self.inputs.recheck_crds();
        }
        match mail.burst.map(pacing::Burst::end) {
            Some(end) if end > Instant::now() => self.wake_at(end),
            Some(_) => {
                mail.burst = None;
                self.inputs.changed_lookups.append(&mut mail.lookups);
                self.reconsider();
            }
            None => {}
        }
    }

    /// Keeps the newer of two versions of the resource: watches and the answers to our writes overtake each other.
    /// Tells whether that is this one.
    pub(super) fn receive(&mut self, resource: Arc<HelmRenderedRelease>) -> bool {
        let version =
            |resource: &HelmRenderedRelease| resource.resource_version()?.parse::<u64>().ok();
        let is_newer = version(&resource) >= version(&self.latest)
            && resource.metadata.uid == self.latest.metadata.uid;
        if is_newer {
            self.latest = resource;
        }
        is_newer
    }

    /// After a change of spec, nothing that was learnt under the old one is relied on.
    fn start_over(&mut self) {
        self.reconsider();
        self.inputs.behind = true;
        self.inputs.must_render = true;
        self.upkeep.doubt_all();
        self.records.doubt();
        self.clear_setback();
    }

    /// Looks at the inputs again now, even if that failed a moment ago.
    pub(super) fn reconsider(&mut self) {
        self.plan = None;
        self.inputs.restart();
        if let Some(setback) = &mut self.setback {
            setback.retry_at = Instant::now();
        }
    }
}
