//! Makes the cluster's objects those of a manifest: a dry run, the applies in Helm's order, and the prune.

use hrr_crd::ledger::Action;
use hrr_crd::status::Status;
use hrr_crd::{EventReason, Reason};
use hrr_desired::{Bodies, Object};
use hrr_objects::health::expires;
use hrr_objects::{deleted_at, meta};
use hrr_state::{Reporter, inventory};
use serde_json::Value;

use super::{Outcome, Wait};
use crate::cluster::{ApiError, Mode, Propagation};
use crate::error::{Error, Result};
use crate::helm::apply::{
    self, Applied, Purpose, adapt, dry_run_creation, has_effect, may_recreate,
};
use crate::helm::{Release, Storage, in_parallel, objects};
use crate::reconcile::monitor::Monitor;

/// How often an object that keeps changing is read again, before it is applied regardless.
const MAX_REREADS: usize = 4;

/// What is known of the objects before a revision goes on.
#[derive(Default)]
pub struct Baseline {
    /// Whether they are known to be as the deployed revision left them. Any write here ends that.
    pub objects_unchanged: bool,
    /// The revision's objects in the cluster, if those were just read.
    pub live: Option<Vec<Option<Value>>>,
}

/// An object to apply.
struct Write<'a> {
    object: &'a Object,
    /// Its body in the deployed revision.
    before: Option<&'a Value>,
    body: Value,
    live: Option<Value>,
}

/// Applies the objects that differ. Waits for one that is being recreated.
pub async fn apply(
    release: &Release,
    storage: &mut Storage,
    reporter: &mut Reporter,
    monitor: &mut Monitor,
    baseline: &mut Baseline,
    objects: &[Object],
    action: Action,
) -> Result<Outcome> {
    let deployed = storage.deployed_bodies(release, reporter).await?;
    let writes =
        writes(release, reporter.status(), monitor, baseline, objects, &deployed, action).await?;
    // A dry run keeps an upgrade from stopping halfway. A single apply cannot, and an install has nothing to break.
    if writes.len() > 1 && action != Action::Install {
        in_parallel(writes.iter().map(|write| dry_run(release, write)).collect()).await?;
    }
    for batch in writes.chunk_by(|a, b| a.object.target.kind == b.object.target.kind) {
        storage.check_current()?;
        for write in batch.iter().filter(|write| write.live.is_none()) {
            storage.note_recreated(&write.object.target.id);
        }
        let results = in_parallel(
            batch.iter().map(|write| async { Ok(apply_one(release, write).await) }).collect(),
        )
        .await?;
        // After a passing fault, nobody knows whether the write took effect.
        baseline.objects_unchanged &=
            results.iter().all(|result| result.as_ref().is_err_and(|it| !it.is_transient()));
        for (write, result) in batch.iter().zip(results) {
            let applied = match result {
                Err(refusal) if may_recreate(release, &refusal) => {
                    if let Some(wait) =
                        delete_to_recreate(release, reporter, baseline, write, &refusal).await?
                    {
                        return Ok(Outcome::Wait(wait));
                    }
                    apply::apply(release, write.object, write.body.clone(), None, Mode::Real)
                        .await?
                }
                result => result?,
            };
            reporter.note_mended(&applied.warnings);
            monitor.accept(&write.object.target.id, &applied.live);
        }
    }
    Ok(Outcome::Done)
}

/// Deletes the release's objects that are not among these.
pub async fn prune(
    release: &Release,
    storage: &Storage,
    status: &Status,
    baseline: &mut Baseline,
    wanted: &[Object],
    action: Action,
) -> Result<()> {
    baseline.objects_unchanged = false;
    let mut removals = objects::removals(release, inventory::all(status).collect(), wanted).await?;
    removals.retain(|object| inventory::is_pruned(&object.target.id, action));
    storage.check_current()?;
    objects::delete_all(release, removals).await
}

/// The objects that need an apply, and what to apply. All objects are watched from now on.
async fn writes<'a>(
    release: &Release,
    status: &Status,
    monitor: &mut Monitor,
    baseline: &mut Baseline,
    objects: &'a [Object],
    deployed: &'a Bodies,
    action: Action,
) -> Result<Vec<Write<'a>>> {
    let mut was_watched = Vec::new();
    for object in objects {
        was_watched.push(monitor.watch(&object.target).await);
    }
    let live = match baseline.live.take() {
        Some(live) => live,
        None => objects::read_claimable(release, objects, &status.objects).await?,
    };
    let mut writes = Vec::new();
    for ((object, mut live), was_watched) in objects.iter().zip(live).zip(was_watched) {
        let before = deployed.get(&object.target.id);
        let may_skip = baseline.objects_unchanged && before.is_some();
        match &mut live {
            None if action == Action::Adopt && expires(&object.body) => continue,
            None => {}
            Some(live) if may_skip && !has_effect(release, object, before, Some(live)).await? => {
                // An object that was read before its watch began may have changed in between, so it stays stale.
                if was_watched {
                    monitor.accept(&object.target.id, live);
                }
                continue;
            }
            Some(live) => apply::take_over(release, &object.target, live).await?,
        }
        let body = adapt(release, object, live.as_ref(), Purpose::Deploy(before)).await?;
        writes.push(Write { object, before, body, live });
    }
    Ok(writes)
}

/// Deletes an object whose immutable fields change. Returns the wait for it to go, unless it has.
async fn delete_to_recreate(
    release: &Release,
    reporter: &mut Reporter,
    baseline: &mut Baseline,
    write: &Write<'_>,
    refusal: &Error,
) -> Result<Option<Wait>> {
    let (target, live) = (&write.object.target, write.live.as_ref().ok_or(Error::Outdated)?);
    if deleted_at(live).is_none() {
        dry_run_creation(release, write.object).await?;
        baseline.objects_unchanged = false;
        // The new StatefulSet adopts the old one's pods, unless it selects others.
        let keeps_pods = target.id.kind == "StatefulSet"
            && live["spec"]["selector"] == write.body["spec"]["selector"];
        release
            .delete(
                target,
                live,
                if keeps_pods { Propagation::Orphan } else { Propagation::Background },
            )
            .await?;
        if let Error::Immutable { fields, .. } = refusal {
            reporter.event(
                EventReason::Recreated,
                &format!("{target} is recreated, as {fields} cannot change"),
            );
        }
    }
    Wait::for_deletion(release, target, Reason::Progressing).await
}

/// Applies an object on condition that it is as it was read. If another controller, such as an autoscaler, has written
/// it since, what to leave to others is decided anew.
async fn apply_one(release: &Release, write: &Write<'_>) -> Result<Applied> {
    let (object, mut body, mut live) = (write.object, write.body.clone(), write.live.clone());
    for _ in 0..MAX_REREADS {
        let Some(read) = &live else { break };
        body["metadata"]["resourceVersion"] = read["metadata"]["resourceVersion"].clone();
        match apply::apply(release, object, body, Some(read), Mode::Real).await {
            Err(error) if error.is_race() => {}
            result => return result,
        }
        let again = release.read(&object.target).await?;
        live = Some(
            again.filter(|again| meta(again, "uid") == meta(read, "uid")).ok_or(Error::Outdated)?,
        );
        body = adapt(release, object, live.as_ref(), Purpose::Deploy(write.before)).await?;
    }
    apply::apply(release, object, body, live.as_ref(), Mode::Real).await
}

/// Fails if the server would refuse the write for a reason that the rest of the upgrade cannot remove.
async fn dry_run(release: &Release, Write { object, body, live, .. }: &Write<'_>) -> Result<()> {
    match apply::apply(release, object, body.clone(), live.as_ref(), Mode::DryRun).await {
        Err(error) if may_recreate(release, &error) => dry_run_creation(release, object).await,
        Err(error) if error.api().is_some_and(ApiError::may_be_premature) => Ok(()),
        result => result.map(drop),
    }
}
