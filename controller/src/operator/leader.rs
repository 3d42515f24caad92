//! Leader election on a Lease.
//!
//! No clocks are compared. A leader stops [`TERM`] after it *sent* its last successful renewal, and a rival takes
//! over [`EXPIRY`] after it *received* that renewal. The difference is the time that writes under way have to land.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use hrr_objects::{Target, kinds, meta};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

use crate::cluster::{ApiError, Client, within};

const EXPIRY: Duration = Duration::from_secs(15);
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
/// Shorter than a term, so that a renewal that hangs can be tried again.
const DEADLINE: Duration = Duration::from_secs(4);

/// One replica's part in the election for one shard.
#[derive(Clone)]
pub(super) struct Election {
    client: Client,
    target: Target,
    identity: String,
}

/// A term as leader. The Lease is renewed until this is dropped.
pub(super) struct Term {
    end: watch::Receiver<Instant>,
    renewal: JoinHandle<()>,
}

impl Term {
    /// Returns when the leader must stop writing.
    pub async fn lost(&mut self) {
        loop {
            let end = *self.end.borrow_and_update();
            tokio::select! {
                biased;
                () = sleep_until(end) => break,
                renewed = self.end.changed() => if renewed.is_err() { break },
            }
        }
        tracing::warn!("lost the Lease; no longer reconciling");
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

impl Election {
    /// `socket` must stay bound for as long as this process may write.
    pub fn new(
        client: Client,
        namespace: &str,
        selector: Option<&str>,
        socket: SocketAddr,
    ) -> Self {
        let name = selector
            .map_or_else(|| "hrr".to_owned(), |selector| format!("hrr-{}", short_digest(selector)));
        Self { client, target: kinds::LEASE.target(namespace, &name), identity: identity(socket) }
    }

    pub fn lease_name(&self) -> &str {
        &self.target.id.name
    }

    /// Waits until this replica holds the Lease.
    pub async fn win(&self) -> Term {
        let mut observed = None;
        loop {
            let sent = Instant::now();
            match within(DEADLINE, self.try_to_win(&mut observed)).await {
                Ok(Some(lease)) => {
                    tracing::info!(
                        lease = self.lease_name(),
                        identity = self.identity,
                        "became leader"
                    );
                    let (extend, end) = watch::channel(sent + TERM);
                    return Term { end, renewal: tokio::spawn(self.clone().renew(lease, extend)) };
                }
                Ok(None) => {}
                Err(ApiError { code: 409, .. }) => {}
                Err(error) => {
                    tracing::warn!(lease = self.lease_name(), %error, "cannot compete for the Lease")
                }
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn try_to_win(
        &self,
        observed: &mut Option<ObservedLease>,
    ) -> Result<Option<Lease>, ApiError> {
        let lease = self.read().await?;
        if !is_free(lease.as_ref(), &self.identity, observed, Instant::now()) {
            return Ok(None);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let transitions = lease.as_ref().and_then(|lease| lease.spec.as_ref()?.lease_transitions);
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(EXPIRY.as_secs() as i32),
            acquire_time: now.clone(),
            renew_time: now,
            lease_transitions: Some(transitions.map_or(0, |count| count.saturating_add(1))),
            ..LeaseSpec::default()
        });
        let metadata = match lease {
            Some(lease) => lease.metadata,
            None => ObjectMeta { name: Some(self.lease_name().into()), ..ObjectMeta::default() },
        };
        let mut lease = Lease { metadata, spec };
        self.write(&mut lease).await?;
        Ok(Some(lease))
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.client.get(&self.target).await
    }

    /// Stores the Lease unless it has changed since it was read, and gives it its new resourceVersion.
    async fn write(&self, lease: &mut Lease) -> Result<(), ApiError> {
        let written = match lease.metadata.resource_version {
            Some(_) => self.client.replace(&self.target, lease).await?,
            None => self.client.create(&self.target, lease).await?,
        };
        lease.metadata.resource_version = Some(meta(&written, "resourceVersion").into());
        // Without its UID, a replacement would create a deleted Lease again.
        lease.metadata.uid = Some(meta(&written, "uid").into());
        // The server keeps its own record of the writers if it is sent none.
        lease.metadata.managed_fields = None;
        Ok(())
    }

    /// Extends the term for as long as the Lease is ours.
    async fn renew(self, mut lease: Lease, end: watch::Sender<Instant>) {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            let sent = Instant::now();
            lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
            pause = POLL_EVERY;
            match within(DEADLINE, self.write(&mut lease)).await {
                Ok(()) => {
                    end.send_replace(sent + TERM);
                    pause = RENEW_EVERY;
                }
                // A renewal that timed out may have been stored all the same.
                Err(ApiError { code: 404 | 409, .. }) => {
                    match within(DEADLINE, self.read()).await {
                        Ok(Some(live)) if holder(&live) == Some(&self.identity) => lease = live,
                        Ok(_) => return,
                        Err(_) => {}
                    }
                }
                Err(error) => {
                    tracing::warn!(lease = self.lease_name(), %error, "cannot renew the Lease")
                }
            }
        }
    }

    /// Hands the Lease on, if this replica holds it. Call it once all work has stopped.
    pub async fn resign(&self) {
        // Lets a write that was already sent, a last renewal included, land first.
        sleep(Duration::from_millis(200)).await;
        let release = async {
            let ours = self.read().await?.filter(|lease| holder(lease) == Some(&self.identity));
            let Some(mut lease) = ours else { return Ok(()) };
            lease.spec.get_or_insert_default().holder_identity = None;
            self.write(&mut lease).await
        };
        if let Err(error) = within(DEADLINE, release).await {
            tracing::warn!(lease = self.lease_name(), %error, "cannot release the Lease; it will expire");
        }
    }
}

/// The Lease as it last was while another replica held it, and when that state was first seen.
struct ObservedLease {
    spec: Option<LeaseSpec>,
    since: Instant,
}

fn is_free(
    lease: Option<&Lease>,
    identity: &str,
    observed: &mut Option<ObservedLease>,
    now: Instant,
) -> bool {
    if let Some(lease) = lease {
        if holder(lease).is_none_or(|holder| holder == identity) {
            return true;
        }
        if observed.as_ref().is_none_or(|seen| seen.spec != lease.spec) {
            *observed = Some(ObservedLease { spec: lease.spec.clone(), since: now });
        }
    }
    // A deleted Lease must expire too, because its holder may not have noticed the deletion yet.
    observed.as_ref().is_none_or(|seen| now >= seen.since + EXPIRY)
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

/// Two live processes cannot hold one socket in one network namespace of one running kernel. So a replica that is
/// restarted after a crash may take its old identity, and goes on without waiting for its own Lease to expire.
fn identity(socket: SocketAddr) -> String {
    let unique = match (
        fs::read_to_string("/proc/sys/kernel/random/boot_id"),
        fs::read_link("/proc/self/ns/net"),
    ) {
        (Ok(boot), Ok(network)) => format!("{boot} {} {socket}", network.display()),
        _ => RandomState::new().hash_one(socket).to_string(),
    };
    format!("{}_{}", std::env::var("HOSTNAME").as_deref().unwrap_or("hrr"), short_digest(&unique))
}

fn short_digest(text: &str) -> String {
    HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..6])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(holder: &str, renewed: i64) -> Lease {
        let renew_time = Some(MicroTime(Timestamp::from_second(renewed).unwrap()));
        let spec = LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            renew_time,
            ..LeaseSpec::default()
        };
        Lease { spec: Some(spec), ..Lease::default() }
    }

    /// Whether the Lease is free at each of a series of readings, given by second.
    fn free_at<const N: usize>(readings: [(u64, Option<Lease>); N]) -> [bool; N] {
        let (start, mut observed) = (Instant::now(), None);
        readings.map(|(second, lease)| {
            is_free(lease.as_ref(), "me", &mut observed, start + Duration::from_secs(second))
        })
    }

    #[test]
    fn a_lease_expires_by_our_clock_whatever_time_it_states() {
        let readings = [(0, 0), (14, 1), (28, 1), (29, 1)]
            .map(|(second, renewed)| (second, Some(lease("other", renewed))));
        assert_eq!(free_at(readings), [false, false, false, true]);
    }

    #[test]
    fn a_lease_that_is_new_released_or_our_own_is_free_at_once() {
        let held = Some(lease("other", 0));
        let readings = [(0, None), (1, held), (2, Some(lease("", 0))), (3, Some(lease("me", 0)))];
        assert_eq!(free_at(readings), [true, false, true, true]);
    }

    #[test]
    fn deleting_a_held_lease_does_not_shorten_it() {
        assert_eq!(
            free_at([(0, Some(lease("other", 0))), (1, None), (15, None)]),
            [false, false, true]
        );
    }
}
