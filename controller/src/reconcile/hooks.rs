//! Runs an event's hooks as Helm does: one at a time, by weight, with Jobs and Pods awaited.
//!
//! Each hook's phase in the record says how far it got. `Unknown` is stored once the way is clear and before its
//! object is created, and `Running` once the object is known to have existed. So after a restart a hook is neither
//! skipped nor run twice. For the same reason a Job gets its `ttlSecondsAfterFinished` only once its result is stored.

use std::time::Duration;

use hrr_objects::health::{self, Health};
use hrr_objects::ownership;
use hrr_release::{DeletePolicy, Event, Hook, LastRun, Phase, Record};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::pacing;
use super::worker::Worker;
use crate::cluster::{Mode, Propagation, Target, View, deleted_at};
use crate::error::{Doing, Error, Result};
use crate::plan::{Manifest, Object, Stage, Stored, expires};

/// A Job does not change when its pod cannot start.
const POD_POLL: Duration = Duration::from_secs(3);
const TTL: &str = "ttlSecondsAfterFinished";

/// Makes an event's hooks run again from the first, unless all of them succeeded.
pub fn reset_unless_done(record: &mut Record, event: Event) {
    if record
        .hooks_for(event)
        .iter()
        .any(|&index| record.hooks[index].last_run.phase != Phase::Succeeded)
    {
        reset(record, event);
    }
}

pub fn are_yet_to_run(record: &Record, event: Event) -> bool {
    record.hooks_for(event).iter().all(|&index| record.hooks[index].last_run.phase == Phase::None)
}

pub fn reset(record: &mut Record, event: Event) {
    for index in record.hooks_for(event) {
        record.hooks[index].last_run = LastRun::default();
    }
}

impl Worker {
    pub(super) async fn begin_post_hooks(
        &mut self,
        stored: &mut Stored,
        event: Event,
    ) -> Result<()> {
        reset(&mut stored.record, event);
        stored.entry.stage = Some(Stage::PostHooks);
        self.save(stored).await
    }

    /// Ends when all hooks have succeeded, one has failed, or one is waited for.
    pub(super) async fn run_hooks(&mut self, stored: &mut Stored, event: Event) -> Result<()> {
        let mut unsaved = false;
        for index in stored.record.hooks_for(event) {
            let failure = match stored.record.hooks[index].last_run.phase {
                Phase::Succeeded => continue,
                // The restart came before the clean-up.
                Phase::Failed => Error::Hook(stored.record.info.description.clone()),
                _ => match self.run_hook(stored, index, event).await {
                    Ok(()) if self.is_waiting() => {
                        let started = stored.record.hooks[index].last_run.phase != Phase::None;
                        return if unsaved && !started { self.save(stored).await } else { Ok(()) };
                    }
                    Ok(()) => {
                        end(&mut stored.record.hooks[index], Phase::Succeeded);
                        unsaved = true;
                        continue;
                    }
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => {
                        end(&mut stored.record.hooks[index], Phase::Failed);
                        stored.record.info.description = self.redact(&error.to_string());
                        self.save(stored).await?;
                        error
                    }
                },
            };
            self.clean_up_hooks(&stored.record, event).await?;
            return Err(failure);
        }
        if unsaved {
            self.save(stored).await?;
        }
        self.clean_up_hooks(&stored.record, event).await
    }

    async fn run_hook(&mut self, stored: &mut Stored, index: usize, event: Event) -> Result<()> {
        let manifest = self.hook_objects(&stored.record.hooks[index])?;
        match manifest.check_served(&self.release.catalog) {
            // No other chart can be chosen any more, and the API will not come back.
            Err(error @ Error::UnknownKind(_))
                if matches!(event, Event::PreDelete | Event::PostDelete) =>
            {
                self.warn("HookSkipped", &error.to_string())
            }
            served => served?,
        }
        if stored.record.hooks[index].last_run.phase == Phase::None {
            let replaces = stored.record.hooks[index].deletes_on(DeletePolicy::BeforeCreation);
            // A Job or Pod that is left from an earlier run would not run again.
            for object in
                manifest.objects.iter().filter(|object| replaces || is_awaited(&object.target))
            {
                self.clear_way(&object.target).await?;
                if self.is_waiting() {
                    return Ok(());
                }
            }
            stored.record.hooks[index].last_run = LastRun {
                started_at: Some(Timestamp::now()),
                completed_at: None,
                phase: Phase::Unknown,
            };
            self.save(stored).await?;
        }
        let run = stored.record.hooks[index].last_run.clone();
        for object in &manifest.objects {
            let (health, live) = self.hook_state(object, run.phase).await?;
            let name = format!("{event} hook {}", object.target);
            let (why, failed) = match health {
                Health::Healthy => continue,
                Health::Progressing(why) => (why, false),
                Health::Failed(why) => (why, true),
            };
            let trouble = match &live {
                Some(live) => self.pod_trouble(&object.target, live).await,
                None => None,
            };
            let why = trouble.as_ref().map_or(why.clone(), |trouble| format!("{why}; {trouble}"));
            if failed {
                return Err(Error::Hook(format!("{name} failed: {why}")));
            }
            // A hook that is merely slow may be migrating data. One in trouble is not worth keeping a new spec waiting.
            if trouble.is_some()
                && self.inputs.behind
                && self.latest.metadata.deletion_timestamp.is_none()
            {
                return Err(Error::Hook(format!("{name} was given up for a new spec: {why}")));
            }
            if run.phase == Phase::Unknown && manifest.objects.len() == 1 {
                stored.record.hooks[index].last_run.phase = Phase::Running;
                self.save(stored).await?;
            }
            self.wake_at(pacing::later(POD_POLL));
            return self.wait_for(
                "HookRunning",
                &format!("{name}: {why}"),
                run.started_at.unwrap_or_default(),
            );
        }
        Ok(())
    }

    /// Creates a hook's object if it has yet to exist, and tells how it is doing.
    async fn hook_state(
        &mut self,
        object: &Object,
        phase: Phase,
    ) -> Result<(Health, Option<Value>)> {
        let target = &object.target;
        let mut live = None;
        if is_awaited(target) {
            self.await_object(target).await;
            live = self.release.read(target).await?;
        }
        if live.is_none() && phase == Phase::Unknown {
            let mut body = object.body.clone();
            if expires(&body) {
                body["spec"].as_object_mut().map(|spec| spec.remove(TTL));
            }
            let applied = self.release.apply(object, body, None, Mode::Real).await?;
            self.note_mended(&applied.warnings);
            live = Some(applied.live);
        }
        let health = match &live {
            Some(live) => health::hook(live),
            None => Health::Failed("it was deleted before it was seen to finish".into()),
        };
        Ok((health, live))
    }

    /// Deletes what an earlier run left, and waits until it is gone.
    async fn clear_way(&mut self, target: &Target) -> Result<()> {
        let Some(live) = self.release.read(target).await? else { return Ok(()) };
        if let Some(owner) = ownership::owner_of(&live).filter(|_| !self.release.owns(&live)) {
            return Err(Error::Conflict(format!(
                "a hook would replace {target}, which belongs to release {owner}"
            )));
        }
        self.delete_hook_object(target, &live).await?;
        if self.release.read(target).await?.is_none() {
            return Ok(());
        }
        self.await_object(target).await;
        match self.release.read(target).await? {
            Some(live) => self.wait_for(
                "HookRunning",
                &format!("the old {target} to go"),
                deleted_at(&live).unwrap_or_else(Timestamp::now),
            ),
            None => Ok(()),
        }
    }

    /// Follows the delete policies of the hooks that have ended, last first. One that was cut short counts as both.
    pub(super) async fn clean_up_hooks(&mut self, record: &Record, event: Event) -> Result<()> {
        for index in record.hooks_for(event).into_iter().rev() {
            let hook = &record.hooks[index];
            let (on_success, on_failure) =
                (hook.deletes_on(DeletePolicy::Succeeded), hook.deletes_on(DeletePolicy::Failed));
            let deletes = match hook.last_run.phase {
                Phase::None => false,
                Phase::Succeeded => on_success,
                Phase::Failed => on_failure,
                Phase::Unknown | Phase::Running => on_success || on_failure,
            };
            let may_expire = hook.last_run.phase != Phase::None && hook.manifest.contains(TTL);
            if !deletes && !may_expire {
                continue;
            }
            for Object { target, body, .. } in self.hook_objects(hook)?.objects {
                // A chart may have an ordinary object of the same name, which has been applied since.
                let live = self.release.read(&target).await?;
                match live.filter(|live| ownership::owner_of(live).is_none()) {
                    Some(live) if deletes => self.delete_hook_object(&target, &live).await?,
                    Some(live) if expires(&body) && !expires(&live) => {
                        self.start_ttl(&target, &body).await?
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn start_ttl(&self, job: &Target, body: &Value) -> Result<()> {
        let patch =
            json!([{"op": "add", "path": format!("/spec/{TTL}"), "value": body["spec"][TTL]}]);
        match self.release.client.patch::<Value>(job, "", &patch).await {
            Err(gone) if gone.code == 404 => Ok(()),
            patched => patched.map(drop).doing("update", job),
        }
    }

    async fn delete_hook_object(&self, target: &Target, live: &Value) -> Result<()> {
        if deleted_at(live).is_some() {
            return Ok(());
        }
        self.release.delete(target, live, Propagation::Background).await
    }

    /// A hook's objects, but for CRDs, which are applied with the chart's others.
    fn hook_objects(&mut self, hook: &Hook) -> Result<Manifest> {
        let manifest = Manifest::parse_hook(
            &hook.manifest,
            self.release.resource.target_namespace(),
            &self.release.catalog,
        )?;
        manifest.objects.iter().for_each(|object| self.redactor.add_object(&object.body));
        Ok(manifest)
    }

    /// Wakes the task on any change of the object, for as long as the task keeps waiting.
    pub(super) async fn await_object(&mut self, target: &Target) {
        if self.awaited.contains_key(&target.id) {
            return;
        }
        let sink = self.mailbox.sink(|_, _| {});
        let view = View::Namespace(target.id.namespace.clone());
        let subscription = self
            .cx
            .watches
            .subscribe(&target.kind, view, &target.id.namespace, &target.id.name, sink)
            .await;
        self.awaited.insert(target.id.clone(), subscription);
    }
}

fn is_awaited(target: &Target) -> bool {
    matches!((target.id.group.as_str(), target.id.kind.as_str()), ("batch", "Job") | ("", "Pod"))
}

fn end(hook: &mut Hook, phase: Phase) {
    (hook.last_run.phase, hook.last_run.completed_at) = (phase, Some(Timestamp::now()));
}
