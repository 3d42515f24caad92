//! Who a release acts as.

use std::time::Duration;

use hrr_crd::HelmRenderedRelease;
use hrr_objects::{deleted_at, kinds};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cluster::Client;
use crate::error::{DEFAULT_USER_PREFIX, Doing, Error, Result};

const BINDING: &str = "hrr-default";
/// How long the server's authoriser may take to learn of a new binding.
const PROPAGATION: Duration = Duration::from_secs(3);

/// The user that is impersonated for a resource.
pub fn user(resource: &HelmRenderedRelease) -> String {
    match resource.service_account_name() {
        Some(account) => format!("system:serviceaccount:{}:{account}", resource.home()),
        None => format!("{DEFAULT_USER_PREFIX}{}", resource.home()),
    }
}

/// The RoleBinding that makes a namespace's default identity an admin there. It holds when that was last created.
#[derive(Default)]
pub struct DefaultBinding(Mutex<Option<Instant>>);

impl DefaultBinding {
    /// Deals with a release that was forbidden to read its records, which is the first thing that it does. Succeeds if
    /// a binding has just been created, so that trying again in a moment should work. `client` is the operator's.
    pub async fn grant(
        &self,
        client: &Client,
        resource: &HelmRenderedRelease,
        refusal: Error,
    ) -> Result<()> {
        match (resource.service_account_name(), refusal) {
            (Some(account), Error::Api { doing, cause })
                if is_missing(client, resource, account).await =>
            {
                let doing = format!("{doing} as ServiceAccount {account}, which does not exist");
                Err(Error::Api { doing, cause })
            }
            (None, _)
                if resource.target_namespace() == resource.home()
                    && self.create(client, resource).await? =>
            {
                Ok(())
            }
            (_, refusal) => Err(refusal),
        }
    }

    /// Returns whether the binding is so new that a refusal means nothing yet. One that exists is left as it is, so
    /// that an administrator can give the default identity less.
    async fn create(&self, client: &Client, resource: &HelmRenderedRelease) -> Result<bool> {
        let mut created = self.0.lock().await;
        if created.is_some_and(|at| at.elapsed() < PROPAGATION) {
            return Ok(true);
        }
        let target = kinds::ROLE_BINDING.target(resource.home(), BINDING);
        let exists = client.get::<Value>(&target).await.doing("read", &target)?.is_some();
        if exists || namespace_is_ending(client, resource).await? {
            return Ok(false);
        }
        let binding = json!({
            "metadata": {"name": BINDING},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user(resource)}],
        });
        client.create(&target, &binding).await.doing("create", &target)?;
        *created = Some(Instant::now());
        Ok(true)
    }
}

/// Whether the resource's ServiceAccount is known not to exist.
async fn is_missing(client: &Client, resource: &HelmRenderedRelease, account: &str) -> bool {
    // The operator may list accounts but not get them. The API has checked that `account` is a plain name.
    let query = [("fieldSelector", &*format!("metadata.name={account}"))];
    client
        .items(&kinds::SERVICE_ACCOUNT, resource.home(), &query)
        .await
        .is_ok_and(|found| found.is_empty())
}

/// Whether the resource's namespace is being deleted, and with it the identity's permissions.
pub async fn namespace_is_ending(client: &Client, resource: &HelmRenderedRelease) -> Result<bool> {
    let target = kinds::NAMESPACE.target("", resource.home());
    let namespace = client.get(&target).await.doing("read", &target)?;
    Ok(namespace.is_none_or(|namespace| deleted_at(&namespace).is_some()))
}
