//! The resources as last seen, and who depends on whom.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use hrr_crd::HelmRenderedRelease;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::mailbox::Mailbox;

/// Names a resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(resource: &impl ResourceExt) -> Self {
        Self { namespace: resource.namespace().unwrap_or_default(), name: resource.name_any() }
    }

    /// The Helm release that a resource names.
    pub fn release(resource: &HelmRenderedRelease) -> Self {
        Self { namespace: resource.target_namespace().into(), name: resource.release_name().into() }
    }

    /// What a resource names in `dependsOn`.
    pub fn dependencies(resource: &HelmRenderedRelease) -> impl Iterator<Item = Self> {
        resource.depends_on().iter().map(|dependency| Self {
            namespace: dependency
                .namespace
                .clone()
                .or_else(|| resource.namespace())
                .unwrap_or_default(),
            name: dependency.name.clone(),
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Default)]
pub struct Registry(Mutex<Index>);

#[derive(Default)]
struct Index {
    resources: HashMap<Key, (Arc<HelmRenderedRelease>, Arc<Mailbox>)>,
    dependents: HashMap<Key, HashSet<Key>>,
    /// The resources by the Helm release that they name.
    releases: HashMap<Key, Vec<Key>>,
    is_complete: bool,
}

impl Registry {
    /// Takes a resource's newest version, and returns the mailbox that it went to.
    pub fn put(&self, key: &Key, resource: Arc<HelmRenderedRelease>) -> Arc<Mailbox> {
        let mut index = self.0.lock();
        let mailbox = index.take(key).unwrap_or_default();
        for dependency in Key::dependencies(&resource) {
            index.dependents.entry(dependency).or_default().insert(key.clone());
        }
        index.releases.entry(Key::release(&resource)).or_default().push(key.clone());
        index.resources.insert(key.clone(), (resource.clone(), mailbox.clone()));
        mailbox.post(|mail| mail.resource = Some((resource, Instant::now())));
        mailbox
    }

    /// Whether it holds every resource of the cluster.
    pub fn is_complete(&self) -> bool {
        self.0.lock().is_complete
    }

    pub fn set_complete(&self, is_complete: bool) {
        self.0.lock().is_complete = is_complete;
    }

    pub fn remove(&self, key: &Key) {
        self.0.lock().take(key);
    }

    pub fn get(&self, key: &Key) -> Option<Arc<HelmRenderedRelease>> {
        self.0.lock().resources.get(key).map(|(resource, _)| resource.clone())
    }

    /// The resources that name the same Helm release as this one.
    pub fn namesakes(&self, resource: &HelmRenderedRelease) -> Vec<Arc<HelmRenderedRelease>> {
        let index = self.0.lock();
        let keys = index.releases.get(&Key::release(resource)).into_iter().flatten();
        keys.filter_map(|key| Some(index.resources.get(key)?.0.clone())).collect()
    }

    /// The resources that name this one in `dependsOn`.
    pub fn dependents(&self, key: &Key) -> Vec<Arc<HelmRenderedRelease>> {
        let index = self.0.lock();
        let dependents = index.dependents.get(key).into_iter().flatten();
        dependents.filter_map(|dependent| Some(index.resources.get(dependent)?.0.clone())).collect()
    }
}

impl Index {
    /// Takes a resource out, and wakes those that may be waiting for it to be ready or gone.
    fn take(&mut self, key: &Key) -> Option<Arc<Mailbox>> {
        let dependents = self.dependents.get(key).into_iter().flatten();
        dependents
            .filter_map(|dependent| self.resources.get(dependent))
            .for_each(|(_, mailbox)| mailbox.wake());
        let (resource, mailbox) = self.resources.remove(key)?;
        if let Entry::Occupied(mut namesakes) = self.releases.entry(Key::release(&resource)) {
            namesakes.get_mut().retain(|namesake| namesake != key);
            if namesakes.get().is_empty() {
                namesakes.remove();
            }
        }
        for dependency in Key::dependencies(&resource) {
            if let Some((awaited, mailbox)) = self.resources.get(&dependency)
                && awaited.metadata.deletion_timestamp.is_some()
            {
                mailbox.wake();
            }
            if let Some(dependents) = self.dependents.get_mut(&dependency)
                && dependents.remove(key)
                && dependents.is_empty()
            {
                self.dependents.remove(&dependency);
            }
        }
        Some(mailbox)
    }
}
