//! The three ways in which a revision becomes pending: a plan, a retry and a rollback. Each writes a pending record and
//! no object, and [`super::resume`] goes on from there.

use hrr_crd::EventReason;
use hrr_crd::ledger::{Action, Revision};
use hrr_crd::status::Object;
use hrr_desired::digests;
use hrr_release::{Record, Status};
use hrr_state::conditions::worst_object;
use hrr_state::phase::current_event;
use hrr_state::records::{self, Stage, Stored};
use hrr_state::release::ReleaseState;
use hrr_state::{Reporter, hooks};
use jiff::Timestamp;

use super::resume::Progress;
use crate::error::{Error, Result};
use crate::helm::{Release, Storage};
use crate::plan::Plan;
use crate::reconcile::inputs::{ApprovedPlan, Prerequisites};
use crate::reconcile::publisher::Publisher;

/// Opens the revision of a plan whose prerequisites are ready.
pub async fn deploy(
    release: &Release,
    state: ReleaseState,
    storage: &mut Storage,
    reporter: &mut Reporter,
    publisher: &mut Publisher,
    approved: ApprovedPlan,
) -> Result<Progress> {
    let Plan { revision, mut draft, live, salt, adopted, causes, .. } = approved.plan;
    let objects_unchanged = state.objects_unchanged(reporter.ledger());
    if !causes.is_empty() {
        reporter.event(
            EventReason::ClusterChanged,
            &format!("Upgrading because {}", causes.join(", ")),
        );
    }
    reporter.set_asked(&draft.asked);
    reporter.clear_warnings();
    reporter.note_mended(&draft.manifest.warnings);
    let objects = draft.manifest.entries().into_iter().chain(adopted).collect();
    intend(release, reporter, revision, &mut draft.record, &salt, objects);
    let stored = write(release, storage, reporter, publisher, draft.record).await?;
    let is_fresh = approved.prerequisites == Prerequisites::Ready { waited: false };
    Ok(Progress::new(
        objects_unchanged,
        stored,
        Some(draft.manifest),
        is_fresh.then_some(live.objects),
    ))
}

/// Opens the failed attempt again as the same revision. It goes on from the hooks or objects that failed.
pub async fn retry(
    release: &Release,
    storage: &mut Storage,
    reporter: &mut Reporter,
    publisher: &mut Publisher,
) -> Result<Progress> {
    publisher.begin_writes().await?;
    let mut stored = storage.attempt(release, reporter.ledger()).await?;
    let attempt = reporter.ledger().attempt().ok_or(Error::Outdated)?;
    let objects_unchanged = attempt.objects_unchanged;
    if let Some(event) = current_event(attempt.action, stored.entry.stage) {
        hooks::reset_unless_done(&mut stored.record, event);
    }
    mark_pending(&mut stored.record, attempt);
    reporter.ledger_mut().retry(Timestamp::now());
    storage.save(release, &mut stored).await?;
    Ok(Progress::new(objects_unchanged, stored, None, None))
}

/// Opens a copy of the revision `target`, and rejects the inputs of the newest. `None` if that cannot be done.
pub async fn roll_back(
    release: &Release,
    storage: &mut Storage,
    reporter: &mut Reporter,
    publisher: &mut Publisher,
    target: Revision,
) -> Result<Option<Progress>> {
    publisher.begin_writes().await?;
    let why = match reporter.ledger().attempt() {
        Some(_) => storage.attempt(release, reporter.ledger()).await?.record.info.description,
        None => format!(
            "not healthy in time: {}",
            worst_object(&reporter.status().objects).map(|it| it.1).unwrap_or_default()
        ),
    };
    let Some(Stored { mut record, entry }) = storage.trusted(release, &target).await? else {
        storage.mark_unusable(&target);
        let note = format!("The record of revision {} is not as it was written", target.number);
        reporter.event(EventReason::RollbackImpossible, &note);
        return Ok(None);
    };
    let &Revision { number, objects_unchanged, .. } =
        reporter.ledger().written().next_back().ok_or(Error::Outdated)?;
    let message =
        reporter.redact(&format!("Revision {number} was rolled back to {}: {why}", target.number));
    reporter.ledger_mut().reject(message);
    record.hooks.iter_mut().for_each(|hook| hook.last_run = <_>::default());
    let manifest = release.parse(&record.manifest)?.noting_secrets(reporter.redactor());
    let revision = Revision {
        number: storage.history().next_number(),
        action: Action::Rollback,
        uid: None,
        ..target
    };
    intend(
        release,
        reporter,
        revision,
        &mut record,
        &entry.salt.unwrap_or_default(),
        manifest.entries(),
    );
    let stored = write(release, storage, reporter, publisher, record).await?;
    Ok(Some(Progress::new(objects_unchanged, stored, Some(manifest), None)))
}

/// Completes a revision's record, and makes its digest and the objects that it may create the ledger's intent.
fn intend(
    release: &Release,
    reporter: &mut Reporter,
    revision: Revision,
    record: &mut Record,
    salt: &str,
    objects: Vec<Object>,
) {
    let now = Timestamp::now();
    record.version = revision.number;
    record.info.last_deployed = Some(now);
    mark_pending(record, &revision);
    records::claim(record, &release.resource, salt);
    reporter.intend(Revision { digest: digests::record(salt, record), ..revision }, objects, now);
}

/// Stores the intent and then its record. In this order, a restart can trust the record that it finds.
async fn write(
    release: &Release,
    storage: &mut Storage,
    reporter: &mut Reporter,
    publisher: &mut Publisher,
    mut record: Record,
) -> Result<Stored> {
    publisher.checkpoint(reporter, &record.info.description).await?;
    record.info.first_deployed =
        storage.first_deployed(release).await?.or(record.info.last_deployed);
    make_room(release, storage, reporter, record.version).await?;
    let altered = storage.history().get(record.version).cloned();
    let entry = storage.write(release, &record, Some(Stage::Objects), altered.as_ref()).await?;
    // The plan is shown until its record exists. A restart before then needs the plan's memo to keep the approval.
    reporter.withdraw_plan();
    reporter.ledger_mut().open(&entry.uid);
    Ok(Stored { record, entry })
}

/// Closes records that their writers abandoned, and deletes those beyond `maxHistory`.
async fn make_room(
    release: &Release,
    storage: &mut Storage,
    reporter: &mut Reporter,
    number: u32,
) -> Result<()> {
    let earlier: Vec<_> =
        storage.history().0.iter().filter(|entry| entry.number != number).cloned().collect();
    let statuses: Vec<_> = earlier.iter().map(|entry| (entry.number, entry.status)).collect();
    let expired = hrr_release::expired(&statuses, release.resource.max_history());
    // Until the new record exists, a restart goes by the records of the fallback and the attempt.
    let needed =
        [reporter.ledger().fallback(), reporter.ledger().attempt()].map(|it| Some(it?.number));
    for entry in &earlier {
        if entry.status.is_pending() || entry.status == Status::Uninstalling {
            reporter.ledger_mut().begin_reclaiming();
            storage
                .set_status(
                    release,
                    entry.number,
                    Status::Failed,
                    Some("Abandoned before it finished"),
                )
                .await?;
        } else if expired.contains(&entry.number) && !needed.contains(&Some(entry.number)) {
            storage.delete(release, entry).await?;
        }
    }
    Ok(())
}

fn mark_pending(record: &mut Record, revision: &Revision) {
    let (status, doing) = match revision.action {
        Action::Install => (Status::PendingInstall, "Installing"),
        Action::Upgrade => (Status::PendingUpgrade, "Upgrading to"),
        Action::Rollback => (Status::PendingRollback, "Rolling back to"),
        Action::Adopt => (Status::PendingUpgrade, "Adopting"),
    };
    record.info.status = status;
    record.info.description = format!("{doing} {} {}", revision.chart.name, revision.chart.version);
}
