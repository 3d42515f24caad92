//! Fetches a release's chart without holding its task, so that a slow source delays no repair.

use std::time::Duration;

use futures::FutureExt;
use hrr_render::semver::Version;
use hrr_source::Fetched;
use tokio::sync::oneshot;

use super::pacing;
use super::worker::Worker;
use crate::error::Result;
use crate::plan::{References, digest};
use crate::task::{self, Task};

/// How old an index may be when a new spec asks it for the newest version.
const FRESH: Duration = Duration::from_secs(2);
/// A fetch that ends within this time is not worth a status of its own.
const BRIEF: Duration = Duration::from_millis(1500);

/// A fetch under way, which wakes the task when it ends.
pub struct Fetch {
    result: oneshot::Receiver<Result<Fetched>>,
    /// What it was started for.
    occasion: String,
    /// Whether that may have changed.
    in_doubt: bool,
    _task: Task,
}

impl Fetch {
    /// Whether there is nothing to do until it ends.
    pub fn is_awaited(&self) -> bool {
        self.result.is_empty() && !self.in_doubt
    }

    /// It goes on until it is known to be the wrong one, or a busy lookup could keep a slow fetch from ever ending.
    pub fn doubt(&mut self) {
        self.in_doubt = true;
    }
}

impl Worker {
    /// The chart, or `None` while it is being fetched.
    pub(super) fn fetch(&mut self, references: &References) -> Option<Result<Fetched>> {
        let occasion = self.occasion(references);
        self.inputs.fetch.take_if(|fetch| fetch.occasion != occasion);
        let fetched = match &mut self.inputs.fetch {
            Some(fetch) => {
                fetch.in_doubt = false;
                fetch.result.try_recv().ok()?
            }
            None => self.start_fetch(references, occasion)?,
        };
        (self.inputs.fetch, self.inputs.forced) = (None, false);
        self.inputs.source =
            Some(fetched.as_ref().map(drop).map_err(|error| self.redact(&error.to_string())));
        Some(fetched)
    }

    /// The deployed chart, if it is still in the cache however old. It lets CRDs be repaired during an outage.
    pub(super) fn cached_chart(&self, references: &References) -> Option<Fetched> {
        let request = references.request(&self.release, Duration::MAX).ok()?;
        let cached = self.cx.renderer.sources.fetch(&request).now_or_never()?.ok()?;
        (cached.digest == self.status.ledger.deployed.as_ref()?.chart.digest).then_some(cached)
    }

    /// A digest of all that calls for another fetch when it changes.
    fn occasion(&self, references: &References) -> String {
        let request = references.request(&self.release, Duration::ZERO);
        let secrets = request.map(|request| request.credentials.secrets()).unwrap_or_default();
        let generation = self.release.resource.metadata.generation.unwrap_or_default();
        let asked_at = self.status.last_handled_reconcile_at.clone().unwrap_or_default();
        digest([generation.to_string(), asked_at].into_iter().chain(secrets))
    }

    fn start_fetch(
        &mut self,
        references: &References,
        occasion: String,
    ) -> Option<Result<Fetched>> {
        let request = references.request(&self.release, self.max_age());
        let sources = self.cx.renderer.sources.clone();
        let mut fetch = Box::pin(async move { Ok(sources.fetch(&request?).await?) });
        if let Some(cached) = (&mut fetch).now_or_never() {
            return Some(cached);
        }
        let (send, result) = oneshot::channel();
        let mailbox = self.mailbox.clone();
        let task = task::spawn(async move {
            if send.send(fetch.await).is_ok() {
                mailbox.wake();
            }
        });
        self.inputs.fetch = Some(Fetch { result, occasion, in_doubt: false, _task: task });
        self.quiet_until = Some(pacing::later(BRIEF));
        None
    }

    fn max_age(&self) -> Duration {
        let resource = &self.release.resource;
        let source = &resource.spec.source;
        let version = source
            .repository
            .as_ref()
            .map(|chart| &chart.version)
            .or(source.oci.as_ref().map(|chart| &chart.version));
        let is_exact = version
            .and_then(Option::as_deref)
            .is_some_and(|version| Version::parse(version).is_ok());
        match self.inputs.behind && !is_exact {
            _ if self.inputs.forced => Duration::ZERO,
            true => FRESH,
            // Others' fetches count, but must not put ours off by a whole interval.
            false => resource.interval() / 2,
        }
    }
}
