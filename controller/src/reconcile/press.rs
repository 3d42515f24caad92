//! The operator's renders: each takes a turn, is counted, and leaves watches on what it looked up.

use std::sync::Arc;

use tokio::time::Instant;

use super::Context;
use super::lanes::Lane;
use super::mailbox::Mailbox;
use super::worker::Worker;
use crate::cluster::Subscription;
use crate::error::Result;
use crate::plan::{Draft, Follow, Job, Planner, Press, Release, Traces};

pub struct WatchingPress<'a> {
    cx: &'a Context,
    lane: &'a Lane,
    mailbox: &'a Arc<Mailbox>,
    lookups: &'a mut Vec<Subscription>,
}

impl Press for WatchingPress<'_> {
    async fn render(&mut self, release: &Release, mut job: Job) -> (Result<Draft>, Traces) {
        let mailbox = self.mailbox.clone();
        job.follow = release.resource.follow_cluster().then(|| Follow {
            watches: self.cx.watches.clone(),
            sink: Arc::new(move |question| {
                let question = question.to_owned();
                mailbox.sink(move |mail, _| {
                    mail.lookups.insert(question.clone());
                    mail.stir();
                })
            }),
        });
        let turn = self.lane.renders.turn().await;
        let started = Instant::now();
        let (draft, mut traces) = self.cx.renderer.render(release, job, turn).await;
        self.cx.metrics.rendered(started.elapsed());
        *self.lookups = std::mem::take(&mut traces.subscriptions);
        (draft, traces)
    }
}

impl Worker {
    pub(super) fn planner(&mut self) -> Planner<'_, WatchingPress<'_>> {
        Planner {
            release: &self.release,
            status: &self.status,
            history: &self.records.history,
            observer: &self.cx.client,
            redactor: &mut self.redactor,
            press: WatchingPress {
                cx: &self.cx,
                lane: &self.lane,
                mailbox: &self.mailbox,
                lookups: &mut self.inputs.lookups,
            },
        }
    }
}
