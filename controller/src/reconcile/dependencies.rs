//! `dependsOn`: a release is deployed after those that it names, and uninstalled before them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hrr_crd::HelmRenderedRelease;
use hrr_crd::status::Status;
use hrr_crd::status::conditions::READY;
use jiff::Timestamp;
use tokio::time::Instant;

use super::pacing;
use super::registry::Key;
use super::worker::Worker;
use crate::cluster::kinds;
use crate::error::{Doing, Error, Result};

/// Resources of other shards wake nobody.
const POLL: Duration = Duration::from_secs(3);
/// Resources that are deleted together are marked one after another.
const DELETED_TOGETHER: Duration = Duration::from_secs(3);

impl Worker {
    /// Whether every dependency is ready. If not, the step waits.
    pub(super) async fn dependencies_are_ready(&mut self) -> Result<bool> {
        let resource = self.release.resource.clone();
        for key in Key::dependencies(&resource) {
            let state = match self.read_dependency(&key).await? {
                Some(dependency) if is_ready(&dependency) => continue,
                Some(_) => "is not ready",
                None => "does not exist",
            };
            if let Some(cycle) = self.cycle() {
                // Only what the release has read, or may read at home, is named.
                let shown = |step: &Key| {
                    if *step == key || step.namespace == self.release.home() {
                        step.to_string()
                    } else {
                        "…".into()
                    }
                };
                return Err(Error::Cycle(cycle.iter().map(shown).collect::<Vec<_>>().join(" -> ")));
            }
            self.wait("DependencyNotReady", &format!("Waiting for {key}, which {state}"));
            if self.cx.sharded {
                self.wake_at(pacing::later(POLL));
            }
            return Ok(false);
        }
        self.status.ledger.dependencies =
            Key::dependencies(&resource).map(|key| key.to_string()).collect();
        Ok(true)
    }

    fn cycle(&self) -> Option<Vec<Key>> {
        find_cycle(&self.key(), |key| {
            self.cx.registry.get(key).map(|next| Key::dependencies(&next).collect())
        })
    }

    async fn read_dependency(&self, key: &Key) -> Result<Option<Arc<HelmRenderedRelease>>> {
        // Whoever may write a resource may read its neighbours. Any other takes the release's own permission.
        let is_neighbour = key.namespace == self.release.home();
        if is_neighbour && !self.cx.sharded {
            return Ok(self.cx.registry.get(key));
        }
        let client = if is_neighbour { &self.cx.client } else { &self.release.client };
        let target = kinds::RESOURCE.target(&key.namespace, &key.name);
        client.get(&target).await.doing("read", &target)
    }

    /// Waits, for at most `timeout`, until the dependents that are being deleted as well are gone.
    pub(super) fn await_dependents(&mut self, deleted: Timestamp) {
        let (key, name) = (self.key(), self.key().to_string());
        let mut dependents = self.cx.registry.dependents(&key);
        // One that was never allowed to see this resource has no say.
        dependents.retain(|dependent| {
            let has_seen = |status: &Status| status.ledger.dependencies.contains(&name);
            Key::of(&**dependent).namespace == key.namespace
                || dependent.status.as_ref().is_some_and(has_seen)
        });
        // In a cycle each would wait for the next.
        if let Some([.., last, _]) = self.cycle().as_deref() {
            dependents.retain(|dependent| Key::of(&**dependent) != *last);
        }
        let leaving =
            dependents.iter().find(|dependent| dependent.metadata.deletion_timestamp.is_some());
        let patience =
            if leaving.is_some() { self.release.resource.timeout() } else { DELETED_TOGETHER };
        let until = pacing::deadline(deleted, patience);
        if let Some(dependent) = leaving.or(dependents.first()).filter(|_| until > Instant::now()) {
            self.wait(
                "Uninstalling",
                &format!(
                    "Waiting for {}, which depends on this release, to go first",
                    Key::of(&**dependent)
                ),
            );
            self.wake_at(until);
        }
    }
}

fn is_ready(resource: &HelmRenderedRelease) -> bool {
    resource.current_status().is_some_and(|status| status.is(READY))
}

/// A path from `start` back to it.
fn find_cycle(start: &Key, edges: impl Fn(&Key) -> Option<Vec<Key>>) -> Option<Vec<Key>> {
    let mut seen = HashSet::new();
    let mut path = vec![(start.clone(), edges(start)?)];
    while let Some((_, unvisited)) = path.last_mut() {
        match unvisited.pop() {
            Some(next) if next == *start => {
                return Some(path.into_iter().map(|(key, _)| key).chain([next]).collect());
            }
            Some(next) if seen.insert(next.clone()) => {
                path.push((next.clone(), edges(&next).unwrap_or_default()))
            }
            Some(_) => {}
            None => drop(path.pop()),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_only_a_cycle_through_the_start() {
        let key = |name: char| Key { namespace: String::new(), name: name.into() };
        let cycle = |graph: &[(char, &str)]| {
            let edges = |from: &Key| {
                graph
                    .iter()
                    .find(|(name, _)| key(*name) == *from)
                    .map(|(_, to)| to.chars().map(key).collect())
            };
            find_cycle(&key('a'), edges)
                .map(|path| path.into_iter().map(|key| key.name).collect::<String>())
        };
        assert_eq!(cycle(&[('a', "bx"), ('b', "c"), ('c', "a")]).unwrap(), "abca");
        assert_eq!(cycle(&[('a', "a")]).unwrap(), "aa");
        assert_eq!(cycle(&[('a', "b"), ('b', "c"), ('c', "b")]), None);
    }
}
