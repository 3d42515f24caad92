//! With the real Argo CD, which syncs automatically, heals and prunes.

use super::programs::{Application, ArgoCd, BY_ANNOTATION, BY_LABEL, path_with_helm};
use super::*;

const ACCOUNT: &str = "deploy/examples/deployer.yaml";

/// The example resource, named like its Application, with this merged into its spec.
fn resource(t: &Test, spec: Value) -> Value {
    let mut resource = example("deploy/argocd/release.yaml");
    resource["metadata"]["name"] = json!(t.ns);
    resource["spec"]["source"]["repository"]["url"] = json!(t.repository.url());
    json_patch::merge(&mut resource["spec"], &spec);
    resource
}

/// The same in v1alpha1.
fn short_resource(t: &Test, chart: &Chart, values: &str) -> Value {
    let mut resource = resource(t, json!({}));
    resource["apiVersion"] = json!("hrr.dev/v1alpha1");
    resource["spec"] = json!({
        "repoURL": t.repository.url(), "chart": chart.name, "targetRevision": chart.version,
        "serviceAccountName": "deployer", "values": values,
    });
    resource
}

/// Commits the resource with its account, and has Argo CD fetch that.
fn push(app: &Application, resource: &Value) {
    app.commit(&[&project_file(ACCOUNT), &resource.to_string()]);
    app.create();
    app.refresh();
}

/// Asserts that further comparisons start no sync and change nothing in the resource.
#[track_caller]
fn assert_settled(app: &Application, health: &str) {
    let state = || {
        let application = app.refresh().wait_synced(health);
        let metadata = app.t.get("hrr", &app.t.ns)["metadata"].take();
        [&application["status"]["operationState"], &metadata["uid"], &metadata["generation"]]
            .map(Value::clone)
    };
    let before = state();
    for _ in 0..3 {
        assert_eq!(state(), before);
    }
}

/// A release named like its Application, from the first commit to the one that removes it.
fn live_and_die(argo: &'static ArgoCd, with_values: fn(&Test, &str) -> Value) {
    let app = argo.application();
    let (t, name) = (&app.t, app.t.ns.as_str());
    let chart = hello()
        .template("before.yaml", hook(&job("before", "testbed/hold"), "pre-delete"))
        .template("after.yaml", hook(&config_map("after", "gone"), "post-delete"))
        .template("broken.yaml", "{{ if .Values.broken }}{{ fail \"no way\" }}{{ end }}");
    t.repository.add(&chart).must();
    let release = t.release(name);
    let uids = || ["Deployment", "Service", "ConfigMap"].map(|kind| t.uid(kind, name));

    push(&app, &with_values(t, "# A comment.\ngreeting: One\n"));
    release.wait_ready(1);
    let installed = uids();
    assert_settled(&app, "Healthy");

    push(&app, &with_values(t, "greeting: Two"));
    release.wait_ready(2);
    assert_mentions(&t.get("ConfigMap", name)["data"].to_string(), &["Two"]);
    app.refresh().wait_synced("Healthy");

    push(&app, &with_values(t, "broken: true"));
    assert_mentions(&app.wait_synced("Degraded")["status"]["resources"].to_string(), &["no way"]);

    // Drift repair would hide a prune, but not the new UID.
    push(&app, &with_values(t, "greeting: Three"));
    release.wait_ready(3);
    assert_settled(&app, "Healthy");
    assert_eq!(uids(), installed);

    app.commit(&[&config_map("something-else", "stays")]);
    app.refresh();
    t.wait_present("Job", "before");
    app.refresh();
    assert!(t.exists("ServiceAccount", "deployer") && t.exists("RoleBinding", "deployer-admin"));
    assert_eq!(uids(), installed);
    t.steer_pods("job-name=before", "normal");
    release.wait_gone();
    assert!(t.exists("ConfigMap", "after") && !t.exists("Deployment", name));
    assert_eq!(release.history(), [""; 0]);
    t.wait_gone("ServiceAccount", "deployer");
    app.wait_synced("Healthy");
}

#[test]
#[ignore = "needs Argo CD"]
fn v1alpha2_is_synced_upgraded_degraded_and_uninstalled() {
    live_and_die(&BY_ANNOTATION, |t, values| resource(t, json!({"values": values})));
}

#[test]
#[ignore = "needs Argo CD"]
fn v1alpha1_is_synced_upgraded_degraded_and_uninstalled() {
    live_and_die(&BY_ANNOTATION, |t, values| short_resource(t, &hello(), values));
}

#[test]
#[ignore = "needs Argo CD"]
fn label_tracking_prunes_nothing_of_a_release_named_like_its_application() {
    live_and_die(&BY_LABEL, |t, values| resource(t, json!({"values": values})));
}

#[test]
#[ignore = "needs Argo CD"]
fn deleting_the_application_leaves_the_objects_to_the_deletion_policy() {
    for argo in [&BY_ANNOTATION, &BY_LABEL] {
        for policy in ["Uninstall", "Orphan"] {
            let app = argo.application();
            let t = &app.t;
            t.repository.add(&hello()).must();
            push(&app, &resource(t, json!({"deletionPolicy": policy})));
            t.release(&t.ns).wait_ready(1);
            app.refresh().wait_synced("Healthy");

            app.delete();

            assert!(!t.exists("hrr", &t.ns) && !t.exists("ServiceAccount", "deployer"));
            assert_eq!(t.exists("Deployment", &t.ns), policy == "Orphan");
        }
    }
}

#[test]
#[ignore = "needs Argo CD"]
fn actions_do_their_job_keep_nulls_and_are_not_healed_away() {
    let app = BY_ANNOTATION.application();
    let t = &app.t;
    t.repository.add(&hello()).must();
    let values = json!({"gone": null, "deep": {"gone": null}, "list": [1, null, {}], "empty": {}});
    let mut manual = resource(t, json!({"approval": "Manual"}));
    manual["spec"]["valuesObject"] = values.clone();
    // A client-side apply would drop the nulls.
    manual["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] =
        json!("ServerSideApply=true");
    push(&app, &manual);
    let release = t.release(&t.ns);
    release.wait_reason("AwaitingApproval");
    app.refresh().wait_synced("Suspended");
    let run = |action: &str| {
        let ran =
            app.argocd(&format!("app actions run {} {action} --kind {}", t.ns, hrr_crd::KIND));
        assert_eq!(release.get()["spec"]["valuesObject"], values, "after {action}");
        ran
    };

    run("approve").ok();
    release.wait_ready(1);
    assert_mentions(&run("approve").fails(), &["no plan"]);

    run("suspend").ok();
    assert_settled(&app, "Suspended");
    run("resume").ok();
    assert_settled(&app, "Healthy");

    t.helm(&format!("uninstall {}", t.ns)).ok();
    release.wait_reason("Uninstalled");
    run("reconcile").ok();
    release.wait_reason("AwaitingApproval");
    assert_eq!(release.get()["spec"]["source"], manual["spec"]["source"]);
}

/// Syncs a vcluster, and deletes it with the command line that this variable names.
fn vcluster_is_listed_deleted_and_stays_deleted(variable: &str, chart: &str, helm: Helm) {
    let app = BY_ANNOTATION.application();
    let (t, name, chart) = (&app.t, app.t.ns.as_str(), corpus_chart(chart));
    t.repository.add(&chart).must();
    let mut resource = short_resource(t, &chart, "");
    if helm == Helm::V4 {
        // The newer chart has cluster roles.
        t.account("installer", "ClusterRoleBinding", "cluster-admin");
        resource["spec"]["serviceAccountName"] = json!("installer");
    }
    push(&app, &resource);
    t.release(name).wait_ready(1);
    app.refresh().wait_synced("Healthy");

    let (home, programs) = (tempfile::tempdir().unwrap(), t.cluster().programs());
    std::fs::create_dir(home.path().join(".vcluster")).unwrap();
    std::fs::write(home.path().join(".vcluster/config.json"), r#"{"telemetryDisabled": true}"#)
        .unwrap();
    let path = path_with_helm(home.path(), helm.among(programs));
    let vcluster = |args: &str| {
        let mut command = t.command(&named_by(variable), args);
        command
            .env("HOME", home.path())
            .env("PATH", &path)
            .env("VCLUSTER_SKIP_VERSION_CHECK", "true");
        Ran::of(&mut command)
    };
    let listed = || {
        items(&vcluster("list --output json").json())
            .map(|one| one["Name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(listed(), [name]);

    vcluster(&format!("delete {name}")).ok();

    t.release(name).wait_reason("Uninstalled");
    assert_settled(&app, "Degraded");
    // A sync of the same resource is no new wish either.
    app.argocd(&format!("app sync {name} --async")).ok();
    assert_settled(&app, "Degraded");
    assert_eq!(listed(), [""; 0]);
    assert!(!t.exists("StatefulSet", name));
    assert_eq!(t.release(name).history(), [""; 0]);
}

#[test]
#[ignore = "needs Argo CD, HRR_TEST_VCLUSTER_0_19 and HRR_TEST_CORPUS"]
fn vcluster_0_19_deletes_what_argo_cd_synced() {
    vcluster_is_listed_deleted_and_stays_deleted(
        "HRR_TEST_VCLUSTER_0_19",
        "vcluster-0.19.6",
        Helm::V3,
    );
}

#[test]
#[ignore = "needs Argo CD, HRR_TEST_VCLUSTER and HRR_TEST_CORPUS"]
fn a_current_vcluster_deletes_what_argo_cd_synced() {
    vcluster_is_listed_deleted_and_stays_deleted("HRR_TEST_VCLUSTER", "vcluster-0.36.1", Helm::V4);
}
