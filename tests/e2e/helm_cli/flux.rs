//! The hand-over from Flux: suspend its HelmRelease, delete that, and adopt.

use super::*;

const HELM_RELEASE: &str = "helmreleases.helm.toolkit.fluxcd.io";
const NAME_LABEL: &str = "helm.toolkit.fluxcd.io/name";

fn helm_release(spec: Value) -> Value {
    json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"}, "spec": spec})
}

/// Takes over the release `web` of [`workload`], which Flux's HelmRelease `web` manages.
fn hand_over(t: &Test) {
    let before = running(t);
    let release = t.install("web", &workload(), json!({}));
    assert_mentions(&release.wait_reason("Conflict"), &["Flux HelmRelease", "suspend"]);
    assert_eq!(release_writes(t), 0);

    t.patch(HELM_RELEASE, "web", json!({"spec": {"suspend": true}}));
    t.delete(HELM_RELEASE, "web");
    release.wait_ready(2);

    assert_eq!(running(t), before);
    assert!(!t.exists("ConfigMap", "upgraded"));
    assert_eq!(t.get("Deployment", "web")["metadata"]["labels"][NAME_LABEL], Value::Null);
    assert_dropped_fields_go(t, &release, 3);
}

#[test]
fn a_release_with_the_marks_of_flux_is_adopted_once_its_helm_release_is_gone() {
    let t = Test::exclusive();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    t.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": HELM_RELEASE},
        "spec": {
            "group": "helm.toolkit.fluxcd.io",
            "scope": "Namespaced",
            "names": {"kind": "HelmRelease", "plural": "helmreleases"},
            "versions": [{"name": "v2", "served": true, "storage": true, "schema": schema}],
        },
    }));
    eventually(|| t.api().apply("test", &t.ns, &helm_release(json!({}))));

    // Flux labels all that a chart renders, in the record too, and writes as `helm-controller`.
    let labels = json!({NAME_LABEL: "web", "helm.toolkit.fluxcd.io/namespace": t.ns});
    let rendered = t.helm(&format!("template web {} --no-hooks", t.chart_file(&workload()))).ok();
    let labelled = rendered.replace("\nmetadata:\n", &format!("\nmetadata:\n  labels: {labels}\n"));
    t.helm3(&format!("install web {}", t.chart_file(&chart("1.0.0", &[&labelled])))).ok();
    running(&t);
    for (kind, name) in [("Deployment", "web"), ("Service", "web"), ("ConfigMap", "settings")] {
        let managers = t.get(kind, name)["metadata"]["managedFields"].clone();
        let index = items(&managers).position(|entry| entry["manager"] == "helm").unwrap();
        let path = format!("/metadata/managedFields/{index}/manager");
        t.patch(kind, name, json!([{"op": "replace", "path": path, "value": "helm-controller"}]));
    }

    hand_over(&t);
}

mod optin {
    use super::*;

    #[test]
    #[ignore = "needs HRR_TEST_FLUX_HELM_CONTROLLER, HRR_TEST_FLUX_SOURCE_CONTROLLER and HRR_TEST_FLUX_CRDS"]
    fn a_release_that_the_real_flux_installed_is_handed_over() {
        let t = Test::private();
        t.repository.add(&workload()).must();
        let _flux = t.start_flux();
        let source = json!({"kind": "HelmRepository", "name": "charts"});
        let chart = json!({"spec": {"chart": "app", "version": "1.0.0", "sourceRef": source}});
        t.apply(helm_release(json!({"interval": "1h", "chart": chart})));
        t.wait(HELM_RELEASE, "web", |flux| condition(flux, "Ready")["status"] == "True");

        hand_over(&t);
    }
}
