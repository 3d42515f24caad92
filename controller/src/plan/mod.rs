//! From a resource to what deploying it would do. The operator and `hrr diff` share all of it.
//!
//! ```text
//! References + chart -> Inputs -> Course -> Draft (a render) -> Survey (against the live cluster) -> Plan
//! ```
//!
//! Every request is made with the [`Release`]'s client. Nothing here writes unless it is asked to.

mod adoption;
mod apply;
mod asked;
mod claim;
mod course;
mod crds;
mod digest;
mod draft;
mod inputs;
mod lookup;
mod manifest;
mod memo;
mod planner;
mod preview;
mod records;
mod risks;
mod steps;
mod survey;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use hrr_crd::HelmRenderedRelease;
use hrr_objects::ownership::Owner;
use serde_json::Value;

pub use self::apply::{Applied, Purpose};
pub use self::asked::changed_answers;
pub use self::course::{Basis, Candidate, Course, salt};
pub use self::crds::CrdChange;
pub use self::digest::{digest, new_salt};
pub use self::draft::{Draft, Job, Renderer, Traces, hook_events};
pub use self::inputs::{Inputs, References, location};
pub use self::lookup::Follow;
pub use self::manifest::{Manifest, Object, expires, locate};
pub use self::memo::Memo;
pub use self::planner::{Planner, Press, Proposal};
pub use self::preview::Preview;
pub use self::records::{Entry, History, Stage, Stored};
pub use self::steps::{Bodies, Plan, Step, crd_steps};
pub use self::survey::{Effect, Existing, Survey};
use crate::cluster::{Catalog, Client, Propagation, Target, meta};
use crate::error::{Doing, Result};

/// How many requests one release makes at a time.
const PARALLEL_REQUESTS: usize = 8;

/// A resource, the identity that acts for it, and the cluster as it now is.
#[derive(Clone)]
pub struct Release {
    /// Makes every request.
    pub client: Client,
    /// What the user asked for.
    pub resource: Arc<HelmRenderedRelease>,
    /// What the cluster serves.
    pub catalog: Arc<Catalog>,
}

impl Release {
    /// The Helm release, as its objects name it.
    pub fn owner(&self) -> Owner {
        Owner {
            name: self.resource.release_name().into(),
            namespace: self.resource.target_namespace().into(),
        }
    }

    /// The resource's own namespace.
    pub fn home(&self) -> &str {
        self.resource.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Whether a live object says that it belongs to this release.
    pub fn owns(&self, live: &Value) -> bool {
        hrr_objects::ownership::owner_of(live) == Some(self.owner())
    }

    /// An object, if it exists.
    pub async fn read(&self, target: &Target) -> Result<Option<Value>> {
        self.client.get(target).await.doing("read", target)
    }

    /// The same, for an object whose CRD may be yet to come.
    pub async fn read_if_served(&self, target: &Target) -> Result<Option<Value>> {
        match self.catalog.kind(&target.kind.api_version, &target.kind.name) {
            Some(_) => self.read(target).await,
            None => Ok(None),
        }
    }

    /// Deletes the object that was read as `live`, and no later one of its name.
    pub async fn delete(
        &self,
        target: &Target,
        live: &Value,
        propagation: Propagation,
    ) -> Result<()> {
        self.client.delete(target, meta(live, "uid"), propagation).await.doing("delete", target)
    }
}

/// Runs a few requests at a time, and returns their results in order or the first error.
pub async fn in_parallel<T>(requests: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(requests).buffered(PARALLEL_REQUESTS).try_collect().await
}
