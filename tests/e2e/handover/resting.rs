//! The releases that are at rest when the operator is replaced, and that must stay exactly as they are.

use hrr_crd::annotations::APPROVED_PLAN;
use hrr_testbed::{GitServer, Registry, RegistryAuth};

use super::charts;
use crate::support::*;

/// Each release, and the reason of its `Ready` condition.
pub const RELEASES: [(&str, &str); 13] = [
    ("rich", "Deployed"),
    ("pinned", "Deployed"),
    ("short", "Deployed"),
    ("adopted", "Deployed"),
    ("from-git", "Deployed"),
    ("from-oci", "Deployed"),
    ("offline", "Deployed"),
    ("suspended", "Deployed"),
    ("uninstalled", "Uninstalled"),
    ("overridden", "Overridden"),
    ("rolled-back", "RolledBack"),
    ("waiting", "AwaitingApproval"),
    ("proposed", "AwaitingApproval"),
];

/// The servers that the releases' charts come from, besides the test's repository.
pub struct Sources {
    git: GitServer,
    registry: Registry,
    /// The source of `offline`, which the new operator finds down.
    pub doomed: Repository,
}

/// Has the running operator bring every one of [`RELEASES`] to its state.
pub fn make(t: &Test) -> Sources {
    let sources = Sources {
        git: GitServer::start().must(),
        registry: Registry::start(RegistryAuth::Open).must(),
        doomed: Repository::start().must(),
    };
    make_deployed(t);
    make_from(t, &sources);
    make_stalled(t);
    // Its own CRD changed the list of APIs after its first render.
    let rich = t.release("rich").reconcile().wait_ready(2);
    let (asked, ledger) = (&rich["status"]["asked"], &rich["status"]["ledger"]);
    assert!(asked["allApis"].is_string() && ledger["deployed"]["memo"].is_string(), "{rich:#}");
    for (name, reason) in RELEASES {
        t.release(name).wait(|resource| condition(resource, "Ready")["reason"] == reason);
    }
    sources
}

fn make_deployed(t: &Test) {
    t.store("ConfigMap", "looked-up", json!({"word": "before"}));
    t.store("ConfigMap", "given", json!({"values.yaml": "ratio: 0.25\ncount: 12345678901"}));
    t.store("Secret", "given", json!({"token": "hunter2-\u{e9}"}));
    let spec = json!({
        "serviceAccountName": t.deployer(),
        "valueFiles": ["production.yaml"],
        "valuesFrom": [
            {"kind": "ConfigMap", "name": "given"},
            {"kind": "Secret", "name": "given", "key": "token", "targetPath": "db.token"},
            {"kind": "Secret", "name": "missing", "optional": true},
        ],
        "values": "keys: true\nunset: null",
        "valuesObject": {"list": [1, 2.5, "<three>"]},
    });
    let rich = t.install("rich", &charts::inquisitive(&t.group()), spec);
    rich.wait_ready(1);
    rich.change(json!({"valuesObject": {"step": "two"}})).wait_ready(2);

    let spec = json!({"kubeVersion": "1.30.11+IKS", "apiVersions": ["extra.example.com/v1/Thing"]});
    t.install("pinned", &charts::app(), spec).wait_ready(1);

    t.apply(json!({
        "apiVersion": "hrr.dev/v1alpha1", "kind": hrr_crd::KIND, "metadata": {"name": "short"},
        "spec": {
            "repoURL": t.repository.url(), "chart": "app", "targetRevision": "1.x", "values": "step: two",
            "kubeVersion": "1.31.0", "skipCrds": true,
        },
    }));
    t.release("short").wait_ready(1);

    t.helm(&format!("install adopted {}", t.chart_file(&charts::plain()))).ok();
    t.install("adopted", &charts::plain(), json!({})).wait_event("Adopted");
    t.release("adopted").wait_ready(2);

    let suspended = t.install("suspended", &charts::app(), json!({}));
    suspended.wait_ready(1);
    suspended.change(json!({"suspend": true, "values": "step: two"}));
    suspended.wait_condition("Suspended", "True");
}

/// Each kind of source has its own digest of a chart's content.
fn make_from(t: &Test, Sources { git, registry, doomed }: &Sources) {
    git.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}").must();
    git.write("app/templates/map.yaml", config_map("from-git", "{{ randAlphaNum 24 }}")).must();
    git.commit().must();
    registry.push(&charts::app()).must();
    doomed.add(&charts::app()).must();
    let oci = json!({"url": registry.url("app"), "version": "1.0.0", "plainHTTP": true});
    for (name, source) in [
        ("from-git", json!({"repository": null, "git": {"url": git.url(), "path": "app"}})),
        ("from-oci", json!({"repository": null, "oci": oci})),
        ("offline", json!({"repository": {"url": doomed.url()}})),
    ] {
        t.install(name, &charts::app(), json!({"source": source})).wait_ready(1);
    }
}

fn make_stalled(t: &Test) {
    let [uninstalled, overridden, rolled_back, waiting] =
        ["uninstalled", "overridden", "rolled-back", "waiting"]
            .map(|name| t.install(name, &charts::app(), json!({})));
    for release in [&uninstalled, &overridden, &rolled_back, &waiting] {
        release.wait_ready(1);
    }

    t.helm("uninstall uninstalled").ok();
    uninstalled.wait_uninstalled();

    let chart = t.chart_file(&charts::app());
    t.helm(&format!("upgrade overridden {chart} --set step=two --no-hooks")).ok();
    overridden.wait_reason("Overridden");
    overridden.wait_revision(2);

    rolled_back.change(json!({"onFailure": "Rollback", "values": "{step: two, post: exit-1}"}));
    rolled_back.wait(|resource| {
        condition(resource, "Ready")["reason"] == "RolledBack"
            && resource["status"]["ledger"]["deployed"]["proven"] == true
    });

    waiting.change(json!({"approval": "Manual", "values": "step: two"}));
    waiting.wait_reason("AwaitingApproval");

    let spec = json!({"approval": "Manual", "serviceAccountName": t.deployer()});
    let chart = charts::with_crd(&format!("proposed.{}", t.group()));
    t.install("proposed", &chart, spec).wait_reason("AwaitingApproval");
}

/// Makes the running operator look at each release's chart and values, and waits for what it concludes.
pub fn reconcile(t: &Test) {
    for (name, reason) in RELEASES {
        let release = t.release(name);
        match reason {
            // A request and a change of spec both end a hold, and a held release is not rendered.
            "Uninstalled" | "Overridden" => {}
            // A request asks for the upgrade to be tried again.
            "RolledBack" => _ = release.change(json!({"maxHistory": 9})),
            _ => _ = release.reconcile(),
        }
        release.wait(|resource| condition(resource, "Reconciling").is_null());
    }
    t.release("offline").wait_condition("SourceAvailable", "False");
}

/// Shows that the releases were not merely left alone: the running operator can go on from what is stored.
pub fn assert_life_goes_on(t: &Test) {
    let secret = |name| t.get("Secret", name)["data"].take();

    // A repair works from the record, and an upgrade that the cluster causes replays the memo.
    let generated = secret("rich");
    t.delete("Secret", "rich");
    assert_eq!(t.wait_present("Secret", "rich")["data"], generated);
    t.store("ConfigMap", "looked-up", json!({"word": "after"}));
    t.release("rich").wait_ready(3);
    assert_mentions(t.value("rich-answers").as_str().unwrap(), &["after"]);
    assert_eq!(secret("rich"), generated);

    for (name, revision) in [("waiting", 2), ("proposed", 1)] {
        let release = t.release(name);
        let plan = release.get()["status"]["plan"]["digest"].take();
        release.annotate(APPROVED_PLAN, plan.as_str().unwrap()).wait_ready(revision);
    }

    let (suspended, password) = (t.release("suspended"), secret("suspended"));
    suspended.change(json!({"suspend": null, "values": null})).wait_ready(1);
    assert_eq!(secret("suspended"), password);

    t.release("uninstalled").reconcile().wait_ready(1);
    t.release("overridden").reconcile().wait_ready(3);

    let short = t.get("hrr.dev/v1alpha1/HelmRenderedRelease", "short");
    assert_eq!(short["spec"]["targetRevision"], "1.x");
    t.release("short").delete().wait_gone();
    assert!(!t.exists("Secret", "short") && t.release("short").history().is_empty());
}
