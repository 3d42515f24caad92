//! Makes the cluster's objects those of a manifest: a dry run, the applies in Helm's order, and the prune.

use hrr_crd::status::Action;
use hrr_objects::teardown;
use jiff::Timestamp;
use serde_json::Value;

use super::worker::Worker;
use crate::cluster::{ApiError, Mode, Propagation, deleted_at, meta};
use crate::error::{Doing, Error, Result};
use crate::plan::{Effect, Existing, Object, Purpose, Release, expires, in_parallel};

/// An object to apply.
struct Change<'a> {
    object: &'a Object,
    body: Value,
    live: Option<Value>,
}

impl Worker {
    /// May end in a wait for an object that is being recreated. `live` saves reading the objects again.
    pub(super) async fn roll_out(
        &mut self,
        objects: &[Object],
        action: Action,
        live: Option<Vec<Option<Value>>>,
    ) -> Result<()> {
        let release = &self.release.clone();
        let changes = self.changes(objects, action, live).await?;
        // One apply is refused whole or not at all, and an install has nothing to break.
        if changes.len() > 1 && action != Action::Install {
            in_parallel(changes.iter().map(|change| rehearse(release, change)).collect()).await?;
        }
        for batch in changes.chunk_by(|a, b| a.object.target.kind == b.object.target.kind) {
            self.check_records()?;
            let applies = batch.iter().map(|Change { object, body, live }| async move {
                Ok(release.apply(object, body.clone(), live.as_ref(), Mode::Real).await)
            });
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
        let deployed = self.deployed_bodies().await?;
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
            changes.push(Change { object, body, live });
        }
        Ok(changes)
    }

    /// Deletes an object whose immutable fields change, and creates it again once it is gone.
    async fn recreate(
        &mut self,
        change: &Change<'_>,
        refusal: &Error,
    ) -> Result<Option<crate::plan::Applied>> {
        let (release, target) = (self.release.clone(), &change.object.target);
        let live = change.live.as_ref().ok_or(Error::Outdated)?;
        self.untouched = false;
        if deleted_at(live).is_none() {
            // The new StatefulSet adopts the old one's pods, unless it selects others.
            let keeps_pods = target.id.kind == "StatefulSet"
                && live["spec"]["selector"] == change.body["spec"]["selector"];
            let propagation =
                if keeps_pods { Propagation::Orphan } else { Propagation::Background };
            release
                .client
                .delete(target, meta(live, "uid"), propagation)
                .await
                .doing("delete", target)?;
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

/// Fails if the server would refuse the change for a reason that the rest of the upgrade cannot remove.
async fn rehearse(release: &Release, Change { object, body, live }: &Change<'_>) -> Result<()> {
    match release.apply(object, body.clone(), live.as_ref(), Mode::DryRun).await {
        Err(error)
            if release.may_recreate(&error)
                || error.api().is_some_and(ApiError::may_be_premature) =>
        {
            Ok(())
        }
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
        let deletions = wave.iter().map(|Existing { target, live }| async move {
            release
                .client
                .delete(target, meta(live, "uid"), Propagation::Background)
                .await
                .doing("delete", target)
        });
        in_parallel(deletions.collect()).await?;
    }
    Ok(())
}
