//! Writes a release's records, and keeps the task's view of them in step.

use hrr_release::{Record, Status};

use super::worker::Worker;
use crate::error::{Error, Result};
use crate::plan::{Entry, Stage, Stored};

impl Worker {
    /// Writes a record as ours, over `read` if that is given.
    pub(super) async fn write(
        &mut self,
        record: &Record,
        stage: Option<Stage>,
        read: Option<&Entry>,
    ) -> Result<Entry> {
        self.check_records()?;
        let entry = self.release.write_record(record, stage, read).await?;
        self.records.history.put(entry.clone());
        // The write went through, so no uninstall had begun when these were created.
        self.upkeep.objects.values_mut().for_each(|tracked| tracked.revived = false);
        if self.records.history.newest() == Some(&entry) {
            self.records.digest = Some((entry.version, Some(entry.salted(&record.digest()))));
        }
        Ok(entry)
    }

    /// Stores the changes made to a record and its stage.
    pub(super) async fn save(&mut self, stored: &mut Stored) -> Result<()> {
        stored.entry = self.write(&stored.record, stored.entry.stage, Some(&stored.entry)).await?;
        Ok(())
    }

    /// Changes the status of a record that need not be ours.
    pub(super) async fn restate(
        &mut self,
        number: u32,
        status: Status,
        description: Option<&str>,
    ) -> Result<()> {
        let Some(mut stored) = self.take_record(number).await? else { return Ok(()) };
        // A CLI has written it since we looked, perhaps to say that it is uninstalling.
        if Some(&stored.entry) != self.records.history.get(number) {
            return Err(Error::Outdated);
        }
        stored.record.info.status = status;
        if let Some(description) = description {
            description.clone_into(&mut stored.record.info.description);
        }
        if status == Status::Uninstalling {
            stored.entry.stage = Some(Stage::Objects);
        }
        self.save(&mut stored).await
    }

    pub(super) async fn delete_record(&mut self, entry: &Entry) -> Result<()> {
        self.release.delete_record(entry).await?;
        self.records.history.remove(entry.number);
        Ok(())
    }
}
