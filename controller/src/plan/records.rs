//! A release's records in the cluster.
//!
//! Three marks are added to Helm's format. Helm copies labels to later revisions and erases annotations whenever it
//! writes a record, so the labels say which resource a release belongs to, and the annotation that the operator wrote
//! this record last.

use hrr_crd::status::Revision;
use hrr_release::{Record, Status, parse_secret_name, secret_name};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::{Release, digest};
use crate::cluster::{Propagation, Target, kinds, label, meta, version};
use crate::error::{Doing, Error, Result};

const SALT: &str = "hrr.dev/salt";
const RESOURCE_NAMESPACE: &str = "hrr.dev/resource-namespace";
const RESOURCE_UID: &str = "hrr.dev/resource-uid";
const STAGE: &str = "hrr.dev/stage";

/// How far the operator got with a revision or an uninstall. A hook can run at both events, and has one `last_run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The hooks that come first, and then the objects.
    Objects,
    /// The objects are done.
    PostHooks,
}

impl Stage {
    fn as_str(self) -> &'static str {
        match self {
            Self::Objects => "objects",
            Self::PostHooks => "post-hooks",
        }
    }
}

/// The resource that a record was written for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claimant {
    /// Its namespace.
    pub namespace: String,
    /// Its UID.
    pub uid: String,
}

/// What a record's metadata says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The revision.
    pub number: u32,
    /// Where it stands.
    pub status: Status,
    /// The Secret's UID.
    pub uid: String,
    /// The Secret's resourceVersion.
    pub version: u64,
    /// When it was last written.
    pub written: Timestamp,
    /// Present if the operator wrote it last.
    pub stage: Option<Stage>,
    /// The salt of the digests that status holds for it.
    pub salt: Option<String>,
    /// Whose release it is.
    pub claimant: Option<Claimant>,
}

impl Entry {
    /// Reads a Secret's metadata, if it is a record's.
    pub fn of(secret: &Value) -> Option<Self> {
        let (_, number) = parse_secret_name(meta(secret, "name"))?;
        let modified = label(secret, "modifiedAt").and_then(|seconds| seconds.parse().ok());
        let written = modified.and_then(|seconds| Timestamp::from_second(seconds).ok());
        let stage = &secret["metadata"]["annotations"][STAGE];
        let claimant = label(secret, RESOURCE_NAMESPACE).zip(label(secret, RESOURCE_UID));
        Some(Self {
            number,
            status: Status::parse(label(secret, "status").unwrap_or_default()),
            uid: meta(secret, "uid").into(),
            version: version(secret),
            written: written
                .or_else(|| meta(secret, "creationTimestamp").parse().ok())
                .unwrap_or_default(),
            stage: [Stage::Objects, Stage::PostHooks]
                .into_iter()
                .find(|known| stage == known.as_str()),
            salt: label(secret, SALT).map(Into::into),
            claimant: claimant
                .map(|(namespace, uid)| Claimant { namespace: namespace.into(), uid: uid.into() }),
        })
    }

    /// Whether a Helm CLI has begun or finished uninstalling this revision.
    pub fn is_uninstalled_by_cli(&self) -> bool {
        self.stage.is_none() && matches!(self.status, Status::Uninstalling | Status::Uninstalled)
    }

    /// A secret's digest in the form that status may hold.
    pub fn salted(&self, secret_digest: &str) -> String {
        digest([self.salt.as_deref().unwrap_or_default(), secret_digest])
    }
}

/// A release's records, oldest first.
#[derive(Clone, Debug, Default)]
pub struct History(pub Vec<Entry>);

impl History {
    /// The highest revision.
    pub fn newest(&self) -> Option<&Entry> {
        self.0.last()
    }

    /// One revision.
    pub fn get(&self, number: u32) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.number == number)
    }

    /// The number for a new revision.
    pub fn next_number(&self) -> u32 {
        self.newest().map_or(1, |newest| newest.number.saturating_add(1))
    }

    /// The revisions whose objects may exist: the last deployed one and all since.
    pub fn in_force(&self) -> &[Entry] {
        let ended = self
            .0
            .iter()
            .rposition(|entry| entry.status == Status::Uninstalled)
            .map_or(0, |last| last + 1);
        let alive = &self.0[ended..];
        &alive[alive.iter().rposition(|entry| entry.status == Status::Deployed).unwrap_or(0)..]
    }

    /// Notes a write.
    pub fn put(&mut self, entry: Entry) {
        self.remove(entry.number);
        self.0.insert(self.0.partition_point(|earlier| earlier.number < entry.number), entry);
    }

    /// Notes a deletion.
    pub fn remove(&mut self, number: u32) {
        self.0.retain(|entry| entry.number != number);
    }
}

/// A record and its Secret's metadata.
#[derive(Clone)]
pub struct Stored {
    /// The content.
    pub record: Record,
    /// The metadata.
    pub entry: Entry,
}

impl Stored {
    /// Whether this is, unaltered, the revision that status vouches for.
    pub fn is(&self, revision: &Revision) -> bool {
        self.entry.number == revision.number
            && self.entry.salted(&self.record.digest()) == revision.digest
    }
}

impl Release {
    /// Lists the release's records: as they are, or from the server's cache once that has reached a resourceVersion.
    pub async fn history(&self, cached_from: Option<u64>) -> Result<History> {
        let (name, namespace) = (self.resource.release_name(), self.resource.target_namespace());
        hrr_render::check_release_name(name)?;
        let selector = format!("owner=helm,name={name}");
        let version = cached_from.map(|version| version.to_string());
        let mut query = vec![("labelSelector", selector.as_str())];
        query.extend(version.as_deref().map(|version| ("resourceVersion", version)));
        let list = self.client.list_metadata(&kinds::SECRET, namespace, &query).await;
        let list = list.doing("list the release's records in namespace", namespace)?;
        let secrets = hrr_objects::items(&list["items"]).iter();
        let named = |secret: &&Value| {
            parse_secret_name(meta(secret, "name")).is_some_and(|(of, _)| of == name)
        };
        let mut entries: Vec<_> = secrets.filter(named).filter_map(Entry::of).collect();
        entries.sort_by_key(|entry| entry.number);
        Ok(History(entries))
    }

    /// Reads a record. Like Helm, it takes one that it cannot decode for none.
    pub async fn read_record(&self, number: u32) -> Result<Option<Stored>> {
        let Some(secret) = self.read(&self.record_target(number)).await? else { return Ok(None) };
        let entry = Entry::of(&secret);
        let secret = serde_json::from_value::<Secret>(secret).ok();
        let record = secret.and_then(|secret| Record::from_secret(&secret).ok());
        // A record that names another Secret would be written back there.
        let record = record.filter(|record| {
            record.version == number && record.name == self.resource.release_name()
        });
        Ok(record.zip(entry).map(|(record, entry)| Stored { record, entry }))
    }

    /// Marks a record as this resource's.
    pub fn claim(&self, record: &mut Record, salt: &str) {
        let uid = self.resource.metadata.uid.as_deref().unwrap_or_default();
        let marks = [(SALT, salt), (RESOURCE_NAMESPACE, self.home()), (RESOURCE_UID, uid)];
        record.labels.extend(marks.map(|(name, value)| (name.into(), value.into())));
    }

    /// Creates a record, or replaces the one that was read as `read`. Either fails if somebody else wrote first.
    pub async fn write_record(
        &self,
        record: &Record,
        stage: Option<Stage>,
        read: Option<&Entry>,
    ) -> Result<Entry> {
        let target = self.record_target(record.version);
        let mut secret = record.to_secret(Timestamp::now())?;
        secret.metadata.namespace = Some(target.id.namespace.clone());
        secret.metadata.annotations =
            stage.map(|stage| [(STAGE.into(), stage.as_str().into())].into());
        secret.metadata.resource_version = read.map(|entry| entry.version.to_string());
        let written = match read {
            None => self.client.create(&target, &secret).await,
            Some(_) => match self.client.replace(&target, &secret).await {
                Err(gone) if gone.code == 404 => return Err(Error::Outdated),
                written => written,
            },
        };
        Entry::of(&written.doing("write the release's record", &target.id.name)?)
            .ok_or(Error::Outdated)
    }

    /// Deletes a record.
    pub async fn delete_record(&self, entry: &Entry) -> Result<()> {
        let target = self.record_target(entry.number);
        self.client
            .delete(&target, &entry.uid, Propagation::Background)
            .await
            .doing("delete", &target)
    }

    fn record_target(&self, number: u32) -> Target {
        kinds::SECRET.target(
            self.resource.target_namespace(),
            &secret_name(self.resource.release_name(), number),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_may_be_left_of_the_last_deployed_revision_and_all_since() {
        use Status::*;
        let cases: [(&[Status], &[u32]); 4] = [
            (&[Superseded, Deployed, Failed, PendingUpgrade], &[2, 3, 4]),
            (&[Failed, Failed], &[1, 2]),
            (&[Superseded, Uninstalled], &[]),
            (&[Deployed, Uninstalled, Failed], &[3]),
        ];
        for (statuses, expected) in cases {
            let entries = statuses.iter().zip(1..).map(|(&status, number)| Entry {
                number,
                status,
                ..Entry::default()
            });
            let history = History(entries.collect());
            assert_eq!(
                history.in_force().iter().map(|entry| entry.number).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
