//! What the stand-in node makes of a pod: the behaviour that it asks for, and the status that follows.

use serde_json::{Value, json};

use crate::items;

/// The pod annotation that chooses a behaviour. Changing it on a pod that has not finished takes effect at once.
///
/// | Value | The pod |
/// |---|---|
/// | `normal` | runs and is ready, or succeeds if its `restartPolicy` is not `Always` |
/// | `hold` | stays `Pending` |
/// | `never-ready` | runs, but is never ready and never finishes |
/// | `exit-N` | exits with that code, and is in `CrashLoopBackOff` if its `restartPolicy` says to try again |
/// | `pull-error` | is in `ImagePullBackOff` |
///
/// Without the annotation, an image named `testbed/VALUE` chooses. The default is `normal`.
pub const BEHAVIOUR: &str = "testbed.hrr.dev/behaviour";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Behaviour {
    Ready,
    Hold,
    NeverReady,
    Exit(u8),
    PullError,
}

impl Behaviour {
    pub fn of(pod: &Value) -> Self {
        let by_image = || {
            items(&pod["spec"]["containers"]).find_map(|container| {
                container["image"].as_str()?.strip_prefix("testbed/")?.split(':').next()
            })
        };
        let word = pod["metadata"]["annotations"][BEHAVIOUR]
            .as_str()
            .or_else(by_image)
            .unwrap_or_default();
        match (word, word.strip_prefix("exit-").and_then(|code| code.parse().ok())) {
            (_, Some(code)) => Self::Exit(code),
            ("hold", _) => Self::Hold,
            ("never-ready", _) => Self::NeverReady,
            ("pull-error", _) => Self::PullError,
            _ if pod["spec"]["restartPolicy"] == "Always" => Self::Ready,
            _ => Self::Exit(0),
        }
    }
}

/// The status that a kubelet would report. It holds no address, and its times are the pod's creation time, so it is
/// the same whenever it is computed.
pub(super) fn status(pod: &Value, behaviour: Behaviour) -> Value {
    let time = &pod["metadata"]["creationTimestamp"];
    let exited = |code: u8| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": time, "finishedAt": time}})
    };
    let waiting =
        |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let policy = &pod["spec"]["restartPolicy"];

    let (phase, state, crash) = match behaviour {
        Behaviour::Ready | Behaviour::NeverReady => {
            ("Running", json!({"running": {"startedAt": time}}), None)
        }
        Behaviour::Hold => ("Pending", waiting("ContainerCreating", ""), None),
        Behaviour::PullError => {
            ("Pending", waiting("ImagePullBackOff", "Back-off pulling image"), None)
        }
        Behaviour::Exit(0) if policy != "Always" => ("Succeeded", exited(0), None),
        Behaviour::Exit(code) if policy == "Never" => ("Failed", exited(code), None),
        Behaviour::Exit(code) => (
            "Running",
            waiting("CrashLoopBackOff", "back-off restarting failed container"),
            Some(exited(code)),
        ),
    };
    let ready = behaviour == Behaviour::Ready;
    let containers = items(&pod["spec"]["containers"]).map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "ready": ready, "state": state,
            // Past a Job's default `backoffLimit`, so that a failing Job fails at once.
            "restartCount": if crash.is_some() { 7 } else { 0 }, "lastState": crash,
        })
    });
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)]
        .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": time}));
    json!({"phase": phase, "startTime": time, "conditions": conditions, "containerStatuses": containers.collect::<Value>()})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phase_follows_annotation_image_and_restart_policy() {
        for (annotation, image, policy, phase, state) in [
            (None, "nginx", "Always", "Running", "running"),
            (None, "nginx", "OnFailure", "Succeeded", "Completed"),
            (None, "testbed/exit-3:1.0", "Never", "Failed", r#""exitCode":3"#),
            (None, "testbed/exit-3", "OnFailure", "Running", "CrashLoopBackOff"),
            (None, "testbed/exit-0", "Always", "Running", "CrashLoopBackOff"),
            (None, "testbed/pull-error", "Always", "Pending", "ImagePullBackOff"),
            (Some("hold"), "nginx", "Never", "Pending", "ContainerCreating"),
            (Some("normal"), "testbed/hold", "Never", "Succeeded", "Completed"),
        ] {
            let pod = json!({
                "metadata": {"annotations": {BEHAVIOUR: annotation}},
                "spec": {"restartPolicy": policy, "containers": [{"name": "main", "image": image}]},
            });
            let status = status(&pod, Behaviour::of(&pod));
            assert_eq!(status["phase"], phase, "{pod}");
            assert!(
                status["containerStatuses"][0]["state"].to_string().contains(state),
                "{pod}: {status}"
            );
        }
    }
}
