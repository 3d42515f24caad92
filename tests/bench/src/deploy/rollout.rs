//! The finish line that all contenders share: every workload runs its newest pods, and they are ready.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use hrr_testbed::{Api, wait};
use serde_json::Value;

use crate::stage::PATIENCE;

/// When the workloads were found rolled out. If they all are already, the time that it takes to look is left out.
pub fn wait(api: &Api) -> Result<Instant> {
    let mut ended = Instant::now();
    for kind in ["StatefulSet", "DaemonSet", "Deployment"] {
        for late in api.list(kind, "", "")?.iter().filter(|workload| !is_rolled_out(workload)) {
            let [namespace, name] =
                ["namespace", "name"].map(|key| late["metadata"][key].as_str().unwrap_or_default());
            wait::until(PATIENCE, || {
                let workload = api.get(kind, namespace, name)?.context("a workload is gone")?;
                ensure!(is_rolled_out(&workload), "{kind} {name} is not rolled out");
                Ok(())
            })?;
            ended = Instant::now();
        }
    }
    Ok(ended)
}

fn is_rolled_out(workload: &Value) -> bool {
    let status = &workload["status"];
    let (wanted, counts) = match status.get("desiredNumberScheduled") {
        Some(nodes) => (nodes, ["currentNumberScheduled", "updatedNumberScheduled", "numberReady"]),
        None => (&workload["spec"]["replicas"], ["replicas", "updatedReplicas", "readyReplicas"]),
    };
    status["observedGeneration"] == workload["metadata"]["generation"]
        && counts.iter().all(|count| *wanted == status[count].as_u64().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workload_is_rolled_out_when_all_its_pods_are_new_and_ready() {
        for (replicas, status, wanted) in [
            (0, json!({"observedGeneration": 2}), true),
            (0, json!({"observedGeneration": 1}), false),
            (
                1,
                json!({"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}),
                true,
            ),
            (
                1,
                json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1, "readyReplicas": 1}),
                false,
            ),
            (1, json!({"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1}), false),
            (0, json!({"observedGeneration": 2, "desiredNumberScheduled": 1}), false),
        ] {
            let workload = json!({"metadata": {"generation": 2}, "spec": {"replicas": replicas}, "status": status});
            assert_eq!(is_rolled_out(&workload), wanted, "{workload}");
        }
    }
}
