//! Who a release acts as.

use std::time::Duration;

use hrr_crd::HelmRenderedRelease;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::worker::Worker;
use crate::cluster::{deleted_at, kinds};
use crate::error::{DEFAULT_USER_PREFIX, Doing, Error, Result};
use crate::plan::History;

const BINDING: &str = "hrr-default";
/// How long the server's authoriser may take to learn of a new binding.
const PROPAGATION: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);

/// The user that is impersonated for a resource.
pub fn user(resource: &HelmRenderedRelease) -> String {
    let namespace = resource.metadata.namespace.as_deref().unwrap_or_default();
    match resource.service_account_name() {
        Some(account) => format!("system:serviceaccount:{namespace}:{account}"),
        None => format!("{DEFAULT_USER_PREFIX}{namespace}"),
    }
}

impl Worker {
    /// Lists the records. As this is the first thing that a release reads, a refusal here is what sets up the default
    /// identity, or sets it up again.
    pub(super) async fn list_history(&self, cached_from: Option<u64>) -> Result<History> {
        let resource = &self.release.resource;
        let is_default = resource.service_account_name().is_none()
            && resource.target_namespace() == self.release.home();
        let mut pause = POLL;
        loop {
            match self.release.history(cached_from).await {
                Err(error)
                    if error.is_forbidden()
                        && is_default
                        && self.bind_default_identity().await? =>
                {
                    sleep(pause).await;
                    pause *= 2;
                }
                Err(Error::Api { doing, cause })
                    if cause.is_forbidden()
                        && let Some(account) = self.missing_account().await =>
                {
                    let doing =
                        format!("{doing} as ServiceAccount {account}, which does not exist");
                    return Err(Error::Api { doing, cause });
                }
                history => return history,
            }
        }
    }

    /// The account that the resource names, if it is known not to exist.
    async fn missing_account(&self) -> Option<&str> {
        let name = self.release.resource.service_account_name()?;
        // The operator may list anything, but get little. The API has checked that this is a plain name.
        let query = [("fieldSelector", &*format!("metadata.name={name}"))];
        let found =
            self.cx.client.items(&kinds::SERVICE_ACCOUNT, self.release.home(), &query).await;
        found.ok()?.is_empty().then_some(name)
    }

    /// Whether the binding is so new that a refusal means nothing yet. One that exists is left as it is, so that an
    /// administrator can give the default identity less.
    async fn bind_default_identity(&self) -> Result<bool> {
        let mut bound = self.lane.bound.lock().await;
        if bound.is_some_and(|at| at.elapsed() < PROPAGATION) {
            return Ok(true);
        }
        let target = kinds::ROLE_BINDING.target(self.release.home(), BINDING);
        let exists = self.cx.client.get::<Value>(&target).await.doing("read", &target)?.is_some();
        if exists || self.namespace_is_ending().await? {
            return Ok(false);
        }
        let binding = json!({
            "metadata": {"name": BINDING},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user(&self.release.resource)}],
        });
        self.cx.client.create(&target, &binding).await.doing("create", &target)?;
        *bound = Some(Instant::now());
        Ok(true)
    }

    /// Whether the resource's namespace is being deleted, and with it the identity's permissions.
    pub(super) async fn namespace_is_ending(&self) -> Result<bool> {
        let target = kinds::NAMESPACE.target("", self.release.home());
        let namespace = self.cx.client.get(&target).await.doing("read", &target)?;
        Ok(namespace.is_none_or(|namespace| deleted_at(&namespace).is_some()))
    }
}
