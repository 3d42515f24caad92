//! What templates learn about the cluster: the same as under a live `helm install`.

use std::collections::BTreeSet;

use crate::support::*;

fn seen(t: &Test, name: &str) -> String {
    t.value(name).as_str().unwrap().to_owned()
}

fn showing(template: &str) -> Chart {
    chart("1.0.0", &[&config_map("{{ .Release.Name }}", template)])
}

#[test]
fn api_versions_are_those_of_a_live_helm_install() {
    let t = Test::private();
    t.apply_yaml(&widget_crd("installed.example.com", &[]));
    t.wait_established("widgets.installed.example.com");
    let chart = showing(r#"{{ join " " .Capabilities.APIVersions }}"#)
        .file("crds/own.yaml", widget_crd("own.example.com", &[]));
    let apis = |name| seen(&t, name).split(' ').map(str::to_owned).collect::<BTreeSet<_>>();

    // hrr goes first, so it renders before the chart's own CRD exists.
    let app = t.install(
        "ours",
        &chart,
        json!({"serviceAccountName": t.deployer(), "followCluster": false}),
    );
    app.wait_ready(1);
    t.helm(&format!("install helms {}", t.chart_file(&chart))).ok();

    let (ours, helms) = (apis("ours"), apis("helms"));
    assert_eq!(ours.symmetric_difference(&helms).collect::<Vec<_>>(), [""; 0]);
    for api in [
        "networking.k8s.io/v1/Ingress",
        "installed.example.com/v1/Widget",
        "own.example.com/v1",
        "own.example.com/v1/Widget",
    ] {
        assert!(ours.contains(api), "{api}");
    }
}

#[test]
fn api_versions_in_the_spec_are_added_to_the_clusters() {
    let t = Test::new();
    let chart = showing(
        r#"{{ range list "apps/v1/Deployment" "extra.example.com/v1/Thing" "absent.example.com/v1" }}{{ $.Capabilities.APIVersions.Has . }},{{ end }}"#,
    );
    t.install("app", &chart, json!({"apiVersions": ["extra.example.com/v1/Thing"]})).wait_ready(1);
    assert_eq!(seen(&t, "app"), "true,true,false,");
}

const VERSION: &str = "{{ with .Capabilities.KubeVersion }}{{ .Version }} {{ .GitVersion }} {{ .Major }} {{ .Minor }}{{ end }}";

fn templates_see_the_servers_version_unchanged(version: &str) {
    let t = Test::private_with(Setup {
        api_server_args: &[&format!("--version={version}")],
        ..Setup::default()
    });

    t.install("ours", &showing(VERSION).metadata("kubeVersion: '>=1.25.0'"), json!({}))
        .wait_ready(1);
    t.helm(&format!("install helms {}", t.chart_file(&showing(VERSION)))).ok();

    assert_eq!(seen(&t, "ours"), format!("{version} {version} 1 34"));
    assert_eq!(seen(&t, "ours"), seen(&t, "helms"));
}

#[test]
fn a_server_version_with_build_metadata_reaches_templates_unchanged() {
    templates_see_the_servers_version_unchanged("v1.34.3+IKS");
}

#[test]
fn a_server_version_with_a_vendor_suffix_reaches_templates_unchanged_and_meets_a_plain_range() {
    templates_see_the_servers_version_unchanged("v1.34.3-eks-036c24b");
}

#[test]
fn kube_version_in_the_spec_keeps_its_build_metadata_as_in_helm() {
    let t = Test::new();
    t.install("app", &showing(VERSION), json!({"kubeVersion": "1.30.11+IKS"})).wait_ready(1);

    assert_eq!(seen(&t, "app"), "v1.30.11+IKS v1.30.11+IKS 1 30");
    let helms = t
        .helm(&format!(
            "template app {} --kube-version 1.30.11+IKS",
            t.chart_file(&showing(VERSION))
        ))
        .ok();
    assert_mentions(&helms, &[&seen(&t, "app")]);
}

#[test]
fn a_chart_for_a_newer_cluster_is_refused() {
    let t = Test::new();
    let app = t.install("app", &showing(VERSION).metadata("kubeVersion: '>=1.99.0'"), json!({}));
    assert_mentions(&app.wait_reason("RenderFailed"), &[">=1.99.0", "1.34.3"]);
}
