//! The stand-in for scheduler, kubelet and volume provisioner. It runs nothing, and only writes what they would.

mod pod;

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

pub use pod::BEHAVIOUR;
use pod::Behaviour;

use crate::{Api, Reply};

const NAME: &str = "stand-in";

/// Its threads end with their current watch once this is dropped.
pub(crate) struct Node {
    alive: Arc<()>,
}

impl Node {
    pub fn start(api: Api) -> Result<Self> {
        let labels = json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": NAME});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        api.post(
            "/api/v1/nodes",
            &json!({"metadata": {"name": NAME, "labels": labels}, "status": status}),
        )?
        .success()?;

        let node = Self { alive: Arc::new(()) };
        let mut reported = HashMap::new();
        node.follow(&api, "/api/v1/pods", move |api, event| tend_pod(api, event, &mut reported));
        node.follow(&api, "/api/v1/persistentvolumeclaims", provision);
        Ok(node)
    }

    /// Hands every event to `act`. After any error it starts again from the present state.
    fn follow(
        &self,
        api: &Api,
        path: &'static str,
        mut act: impl FnMut(&Api, &Value) -> Result<()> + Send + 'static,
    ) {
        let (api, alive) = (api.clone(), Arc::downgrade(&self.alive));
        thread::spawn(move || {
            while alive.strong_count() > 0 {
                let events = api.watch(path, Duration::from_secs(300));
                if events
                    .and_then(|mut events| events.try_for_each(|event| act(&api, &event?)))
                    .is_err()
                {
                    thread::sleep(Duration::from_millis(200));
                }
            }
        });
    }
}

/// `reported` holds, by UID, the behaviour whose status was last written.
fn tend_pod(api: &Api, event: &Value, reported: &mut HashMap<String, Behaviour>) -> Result<()> {
    let (pod, meta) = (&event["object"], &event["object"]["metadata"]);
    let (Some(namespace), Some(name), Some(uid)) =
        (meta["namespace"].as_str(), meta["name"].as_str(), meta["uid"].as_str())
    else {
        return Ok(());
    };
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
    let behaviour = Behaviour::of(pod);
    let finished = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));

    if event["type"] == "DELETED" {
        reported.remove(uid);
    } else if let Some(grace) = meta["deletionGracePeriodSeconds"].as_u64() {
        if grace > 0 {
            settled(api.delete(
                &path,
                &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}),
            )?)?;
        }
    } else if pod["spec"]["nodeName"].is_null() {
        let binding = json!({"metadata": {"name": name, "uid": uid}, "target": {"kind": "Node", "name": NAME}});
        settled(api.post(&format!("{path}/binding"), &binding)?)?;
    } else if !finished && reported.get(uid) != Some(&behaviour) {
        let patch = json!({"metadata": {"uid": uid}, "status": pod::status(pod, behaviour)});
        settled(api.patch(&format!("{path}/status"), &patch)?)?;
        reported.insert(uid.to_owned(), behaviour);
    }
    Ok(())
}

/// Makes a volume for a claim that has none. The controller manager binds the two.
fn provision(api: &Api, event: &Value) -> Result<()> {
    let (meta, spec) = (&event["object"]["metadata"], &event["object"]["spec"]);
    let (Some(uid), true) =
        (meta["uid"].as_str(), event["type"] == "ADDED" && spec["volumeName"].is_null())
    else {
        return Ok(());
    };
    let volume = json!({
        "metadata": {"name": format!("pvc-{uid}")},
        "spec": {
            "claimRef": {"namespace": meta["namespace"], "name": meta["name"], "uid": uid},
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"],
            "volumeMode": spec["volumeMode"],
            "csi": {"driver": "testbed.hrr.dev", "volumeHandle": uid},
        },
    });
    settled(api.post("/api/v1/persistentvolumes", &volume)?)
}

/// Only an overloaded or failing server is worth another try. A refusal means that the object has changed or gone.
fn settled(reply: Reply) -> Result<()> {
    if reply.status == 429 || reply.status >= 500 { reply.success().map(drop) } else { Ok(()) }
}
