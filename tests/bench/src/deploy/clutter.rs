//! Kinds and Secrets that have nothing to do with the releases, as a busy cluster has them.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::fleet::Fleet;
use crate::parallel::{WRITERS, in_parallel};

const CRDS: usize = 500;
const SECRETS: usize = 20_000;
/// How often the controller manager looks for new kinds, each of which it then lists and watches.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(30);

pub fn add(fleet: &Fleet) -> Result<()> {
    let api = fleet.stage.api();
    let create = |kind, namespace: &str, object| {
        api.post(&api.collection(kind, namespace)?, &object)?.success().map(drop)
    };
    in_parallel(CRDS, WRITERS, |index| {
        let group = format!("g{index}.example.com");
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}, "versions": [version]});
        create(
            "CustomResourceDefinition",
            "",
            json!({"metadata": {"name": format!("things.{group}")}, "spec": spec}),
        )
    })?;
    let defined = Instant::now();
    in_parallel(SECRETS, WRITERS, |index| {
        let secret = json!({"metadata": {"name": format!("other-{index}")}, "stringData": {"key": "x".repeat(1000)}});
        create("Secret", &fleet.namespace(index), secret)
    })?;
    // That work would otherwise fall into the install.
    thread::sleep(DISCOVERY_PERIOD.saturating_sub(defined.elapsed()));
    Ok(())
}
