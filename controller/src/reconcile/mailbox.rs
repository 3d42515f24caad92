//! What watches have seen of a release since its task last looked. Later news of a thing replaces earlier news, so a
//! mailbox stays as small as its release.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use hrr_crd::HelmRenderedRelease;
use hrr_objects::ObjectId;
use hrr_objects::health::Health;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::pacing::Burst;
use crate::cluster::{Notice, Sink};
use crate::plan::Entry;

#[derive(Default)]
pub struct Mailbox {
    mail: Mutex<Mail>,
    bell: Notify,
}

#[derive(Default)]
pub struct Mail {
    /// The resource's newest version, and when it came.
    pub resource: Option<(Arc<HelmRenderedRelease>, Instant)>,
    /// Records that were written, or deleted if the flag is set, by their Secret's UID.
    pub records: BTreeMap<String, (Entry, bool)>,
    /// Whether news of records was lost.
    pub records_gap: bool,
    /// The release's objects that changed.
    pub objects: HashMap<ObjectId, News>,
    /// Changes of referenced or looked-up objects that have yet to be acted on.
    pub burst: Option<Burst>,
    /// The lookups among them.
    pub lookups: BTreeSet<String>,
    /// Whether one of the chart's CRDs changed.
    pub crds: bool,
}

/// What became of an object.
pub enum News {
    Changed(Sighting),
    /// It is gone, and was last doing like this.
    Deleted(Health),
    /// The watch has a gap.
    Lost,
}

/// A live object, as far as it matters between passes.
pub struct Sighting {
    pub version: u64,
    pub fingerprint: u64,
    pub health: Health,
}

impl Mail {
    /// Notes a change that is worth a render once things are quiet.
    pub fn stir(&mut self) {
        self.burst = Some(Burst::extend(self.burst, Instant::now()));
    }
}

impl Mailbox {
    pub fn post(&self, write: impl FnOnce(&mut Mail)) {
        write(&mut self.mail.lock());
        self.wake();
    }

    /// A sink that posts to this mailbox.
    pub fn sink(
        self: &Arc<Self>,
        write: impl Fn(&mut Mail, Notice<'_>) + Send + Sync + 'static,
    ) -> Sink {
        let mailbox = self.clone();
        Arc::new(move |notice| mailbox.post(|mail| write(mail, notice)))
    }

    pub fn open(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock()
    }

    pub fn wake(&self) {
        self.bell.notify_one();
    }

    pub async fn woken(&self) {
        self.bell.notified().await;
    }
}
