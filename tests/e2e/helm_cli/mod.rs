//! Sharing a release with Helm's CLI, versions 3 and 4, and taking one over.

mod adoption;
mod flux;
mod overrides;
mod records;
mod uninstall;

use crate::support::*;

/// Two ConfigMaps named after the release: `NAME` holds `value`, and `NAME-VALUE` is replaced with it.
fn app() -> Chart {
    let kept = config_map("{{ .Release.Name }}", "{{ .Values.value }}");
    let replaced = config_map("{{ .Release.Name }}-{{ .Values.value }}", "any");
    chart("1.0.0", &[&kept, &replaced]).values("value: one")
}

/// A hook that stays pending until its pod, labelled `job-name=migrate`, is steered.
fn stuck_hook(event: &str) -> String {
    hook(&job("migrate", "testbed/hold"), event)
}

/// The names of the ConfigMaps that Helm manages.
#[track_caller]
fn objects(t: &Test) -> Vec<String> {
    let objects = t.list("ConfigMap", "app.kubernetes.io/managed-by=Helm");
    objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

/// How many writes the operator has made for releases in the test's namespace, to objects and records.
#[track_caller]
fn release_writes(t: &Test) -> usize {
    t.writes().iter().filter(|write| write.acting_as.is_some() && write.namespace == t.ns).count()
}

/// The UIDs of the pods of the Deployment `web`, and its generation, once it is available.
#[track_caller]
fn running(t: &Test) -> (Vec<Value>, Value) {
    let deployment = t.wait("Deployment", "web", |web| {
        web["status"]["availableReplicas"] == 1
            && web["status"]["observedGeneration"] == web["metadata"]["generation"]
    });
    let pods = t.list("Pod", "app=web").into_iter().map(|pod| pod["metadata"]["uid"].clone());
    (pods.collect(), deployment["metadata"]["generation"].clone())
}

/// A Deployment and a Service, with a hook that shows an upgrade. Without `extra`, a field of each kind goes.
fn workload() -> Chart {
    let env = "{{- if .Values.extra }}\n          env: [{name: EXTRA, value: set}]\n{{- end }}\n";
    let settings =
        config_map("settings", "one") + "{{- if .Values.extra }}\n  extra: set\n{{- end }}\n";
    let hook = hook(&config_map("upgraded", "yes"), "pre-upgrade");
    chart("1.0.0", &[&(deployment("web", "web") + env), &service("web"), &settings, &hook])
        .values("extra: true")
}

/// Shows that the fields which [`workload`] drops are removed, whoever set them first.
#[track_caller]
fn assert_dropped_fields_go(t: &Test, release: &Release<'_>, revision: u32) {
    release.change(json!({"values": "extra: false"})).wait_ready(revision);
    assert_eq!(t.get("ConfigMap", "settings")["data"], json!({"value": "one"}));
    let container = &t.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["env"], Value::Null);
}
