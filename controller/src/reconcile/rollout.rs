//! Makes the cluster's objects those of a manifest: a dry run, the applies in Helm's order, and the prune.

use std::collections::HashMap;

use hrr_crd::status::Action;
use hrr_objects::{ObjectId, teardown};
use jiff::Timestamp;
use serde_json::Value;

use super::worker::Worker;
use crate::cluster::{ApiError, Mode, Propagation, deleted_at, meta};
use crate::error::{Error, Result};
use crate::plan::{Applied, Effect, Existing, Object, Purpose, Release, expires, in_parallel};

/// An object to apply.
struct Change<'a> {
    object: &'a Object,
    /// Its body in the deployed revision.
    before: Option<&'a Value>,
    body: Value,
    live: Option<Value>,
}

/// How often an object that keeps changing is read again, before it is applied regardless.
const MAX_REREADS: usize = 4;

impl Worker {
    /// May end in a wait for an object that is being recreated. `live` saves reading the objects again.
    pub(super) async fn roll_out(
        &mut self,
        objects: &[Object],
        action: Action,
        live: Option<Vec<Option<Value>>>,
    ) -> Result<()> {
        let release = &self.release.clone();
        let deployed = self.deployed_bodies().await?;
        let changes = self.changes(objects, &deployed, action, live).await?;
        // One apply is refused whole or not at all, and an install has nothing to break.
        if changes.len() > 1 && action != Action::Install {
            in_parallel(changes.iter().map(|change| rehearse(release, change)).collect()).await?;
        }
        for batch in changes.chunk_by(|a, b| a.object.target.kind == b.object.target.kind) {
            self.check_records()?;
            for change in batch.iter().filter(|change| change.live.is_none()) {
                self.upkeep
                    .objects
                    .entry(change.object.target.id.clone())
                    .and_modify(|tracked| tracked.revived = true);
            }
            let applies = batch.iter().map(|change| async { Ok(apply(release, change).await) });
            let results = in_parallel(applies.collect()).await?;
            self.untouched &= results
                .iter()
                .all(|result| result.as_ref().is_err_and(|error| !error.is_transient()));
            for (change, result) in batch.iter().zip(results) {
                let applied = match result {
                    Err(error) if release.may_recreate(&error) => {
                        self.recreate(change, &error).await?
                    }
                    result => Some(result?),
                };
                let Some(applied) = applied else { return Ok(()) };
                self.note_mended(&applied.warnings);
                self.upkeep.accept(&change.object.target.id, &applied.live);
            }
        }
        self.untouched = false;
        let known = self.status.objects.iter().chain(&self.status.ledger.strays).collect();
        let mut removals = release.removals(known, objects).await?;
        removals.retain(|object| action != Action::Rollback || !object.target.id.holds_data());
        self.check_records()?;
        delete_all(release, removals).await
    }

    /// The objects that need an apply, and what to apply.
    async fn changes<'a>(
        &mut self,
        objects: &'a [Object],
        deployed: &'a HashMap<ObjectId, Value>,
        action: Action,
        live: Option<Vec<Option<Value>>>,
    ) -> Result<Vec<Change<'a>>> {
        let release = &self.release.clone();
        let mut was_tracked = Vec::new();
        for object in objects {
            was_tracked.push(self.track(&object.target).await);
        }
        let live = match live {
            Some(live) => live,
            None => release.read_claimable(objects, &self.status.objects).await?,
        };
        let mut changes = Vec::new();
        for ((object, mut live), was_tracked) in objects.iter().zip(live).zip(was_tracked) {
            let before = deployed.get(&object.target.id);
            match &mut live {
                None if action == Action::Adopt && expires(&object.body) => continue,
                None => {}
                Some(live)
                    if self.untouched
                        && before.is_some()
                        && release.effect(object, before, Some(live)).await? == Effect::None =>
                {
                    if was_tracked {
                        self.upkeep.accept(&object.target.id, live);
                    }
                    continue;
                }
                Some(live) => release.take_over(&object.target, live).await?,
            }
            let body = release.adapt(object, live.as_ref(), Purpose::Deploy(before)).await?;
            changes.push(Change { object, before, body, live });
        }
        Ok(changes)
    }

    /// Deletes an object whose immutable fields change, and creates it again once it is gone.
    async fn recreate(&mut self, change: &Change<'_>, refusal: &Error) -> Result<Option<Applied>> {
        let (release, target) = (self.release.clone(), &change.object.target);
        let live = change.live.as_ref().ok_or(Error::Outdated)?;
        if deleted_at(live).is_none() {
            release.rehearse_creation(change.object).await?;
            self.untouched = false;
            // The new StatefulSet adopts the old one's pods, unless it selects others.
            let keeps_pods = target.id.kind == "StatefulSet"
                && live["spec"]["selector"] == change.body["spec"]["selector"];
            let propagation =
                if keeps_pods { Propagation::Orphan } else { Propagation::Background };
            release.delete(target, live, propagation).await?;
            if let Error::Immutable { fields, .. } = refusal {
                self.announce(
                    "Recreated",
                    &format!("{target} is recreated, as {fields} cannot change"),
                );
            }
        }
        if let Some(live) = release.read(target).await? {
            self.wait_for(
                "Progressing",
                &format!("the old {target} to go"),
                deleted_at(&live).unwrap_or_else(Timestamp::now),
            )?;
            return Ok(None);
        }
        release.apply(change.object, change.body.clone(), None, Mode::Real).await.map(Some)
    }
}

/// Applies a change to the object as it was read. What to leave to others is decided anew if one of them, such as an
/// autoscaler, has written since.
async fn apply(release: &Release, change: &Change<'_>) -> Result<Applied> {
    let (object, mut body, mut live) = (change.object, change.body.clone(), change.live.clone());
    for _ in 0..MAX_REREADS {
        let Some(read) = &live else { break };
        body["metadata"]["resourceVersion"] = read["metadata"]["resourceVersion"].clone();
        match release.apply(object, body, Some(read), Mode::Real).await {
            Err(error) if error.is_race() => {}
            result => return result,
        }
        let again = release.read(&object.target).await?;
        let again = again.filter(|again| meta(again, "uid") == meta(read, "uid"));
        live = Some(again.ok_or(Error::Outdated)?);
        body = release.adapt(object, live.as_ref(), Purpose::Deploy(change.before)).await?;
    }
    release.apply(object, body, live.as_ref(), Mode::Real).await
}

/// Fails if the server would refuse the change for a reason that the rest of the upgrade cannot remove.
async fn rehearse(release: &Release, Change { object, body, live, .. }: &Change<'_>) -> Result<()> {
    match release.apply(object, body.clone(), live.as_ref(), Mode::DryRun).await {
        Err(error) if release.may_recreate(&error) => release.rehearse_creation(object).await,
        Err(error) if error.api().is_some_and(ApiError::may_be_premature) => Ok(()),
        result => result.map(drop),
    }
}

/// Deletes objects without waiting for them to go, each after those that may need it.
pub async fn delete_all(release: &Release, mut objects: Vec<Existing>) -> Result<()> {
    objects.retain(|object| deleted_at(&object.live).is_none());
    objects.sort_by_key(|object| teardown::wave(&object.target.id));
    for wave in
        objects.chunk_by(|a, b| teardown::wave(&a.target.id) == teardown::wave(&b.target.id))
    {
        let deletions = wave
            .iter()
            .map(|Existing { target, live }| release.delete(target, live, Propagation::Background));
        in_parallel(deletions.collect()).await?;
    }
    Ok(())
}
