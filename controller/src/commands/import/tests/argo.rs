//! Argo CD Applications.

use super::*;

fn application(spec: &str) -> String {
    format!(
        "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: web, namespace: argocd}}, \
         spec: {{destination: {{namespace: team-a}}, {spec}}}}}"
    )
}

fn with_helm(helm: &str) -> String {
    application(&format!(
        "source: {{repoURL: 'https://c.example.com', chart: shop, helm: {{{helm}}}}}"
    ))
}

#[test]
fn an_application_becomes_a_resource_in_its_destination() {
    let text = "\u{feff}# vcluster\r\napiVersion: argoproj.io/v1alpha1\r\nkind: Application\r\nmetadata:\r\n  name: vc-1\r\n  \
        finalizers: [resources-finalizer.argocd.argoproj.io]\r\nspec:\r\n  project: default\r\n  \
        destination: {server: 'https://kubernetes.default.svc', namespace: team-a}\r\n  source:\r\n    \
        repoURL: https://charts.example.com\r\n    chart: vcluster\r\n    targetRevision: 0.19.6\r\n    helm:\r\n      \
        values: |\r\n        # kept\r\n        a: 1\r\n";
    let (resource, notes) = import(text).remove(0).unwrap();
    let source = json!({"repository": {"url": "https://charts.example.com", "chart": "vcluster", "version": "0.19.6"}});
    assert_eq!(
        resource,
        json!({"apiVersion": "hrr.dev/v1alpha2", "kind": "HelmRenderedRelease",
            "metadata": {"name": "vc-1", "namespace": "team-a"},
            "spec": {"source": source, "takeOwnership": true, "values": "# kept\na: 1\n"}})
    );
    assert!(
        notes.contains("remove the Application's finalizers")
            && !notes.contains("not carried over"),
        "{notes}"
    );
}

#[test]
fn each_kind_of_address_becomes_its_kind_of_source() {
    let cases = [
        (
            "repoURL: r.example.com/c/, chart: shop, targetRevision: 1.0.0_b7",
            "oci: {url: 'oci://r.example.com/c/shop', version: 1.0.0+b7}",
            "",
        ),
        (
            "repoURL: 'oci://r.example.com/shop', path: ., targetRevision: 'sha256:ab'",
            "oci: {url: 'oci://r.example.com/shop', digest: 'sha256:ab'}",
            "",
        ),
        (
            "repoURL: 'https://g.example.com/p', path: ./c/shop/, targetRevision: HEAD",
            "git: {url: 'https://g.example.com/p', path: c/shop}",
            "",
        ),
        (
            "repoURL: 'git@g.example.com:o/p.git', path: ., targetRevision: v1",
            "git: {url: 'https://g.example.com/o/p.git', revision: v1}",
            "not SSH",
        ),
        (
            "repoURL: 'https://u:pw@c.example.com/x', chart: shop",
            "repository: {url: 'https://c.example.com/x', chart: shop}",
            "login",
        ),
    ];
    for (source, expected, note) in cases {
        check(
            &application(&format!("source: {{{source}}}")),
            &format!("source: {{{expected}}}"),
            note,
        );
    }
}

#[test]
fn values_keep_their_precedence() {
    let cases = [
        (
            "values: 'a: 1', valuesObject: {b: 2}",
            "values: null, valuesObject: {b: 2}",
            "ignores it beside valuesObject",
        ),
        ("valuesObject: {a: null}", "values: \"a: null\\n\", valuesObject: null", ""),
        (
            "values: '{a: 1, b: {c: 1, d: 1}}', parameters: [{name: a, value: '3', forceString: true}, {name: a, value: '2'}, {name: b.c, value: 'true'}]",
            "values: null, valuesObject: {a: '3', b: {c: true, d: 1}}",
            "",
        ),
        (
            r"parameters: [{name: 'a\.b', value: 'x,y\,z'}, {name: l, value: '{x,z}'}]",
            "valuesObject: {a.b: 'x,y,z', l: [x, z]}",
            "",
        ),
        (
            "parameters: [{name: a, value: '${ARGOCD_APP_NAME}.$ARGOCD_APP_NAMESPACE-$$5$other$'}]",
            "valuesObject: {a: web.team-a-$5$}",
            "empty variable",
        ),
        (
            "parameters: [{name: a, value: $ARGOCD_APP_REVISION}]",
            "approval: Manual",
            "$ARGOCD_APP_REVISION",
        ),
        ("parameters: [{name: a, value: '1000000'}]", "approval: Manual", "1e+06"),
        (
            "valueFiles: [a.yaml], parameters: [{name: 'l[0]', value: x}]",
            "valueFiles: [a.yaml], approval: Manual",
            "whole list",
        ),
        ("valueFiles: ['*.yaml']", "approval: Manual", "is a pattern"),
        (
            "fileParameters: [{name: a, path: b}]",
            "approval: Manual",
            "spec.source.helm.fileParameters is not carried over",
        ),
        (
            "releaseName: shop, kubeVersion: 1.30.11+IKS, skipCrds: true, apiVersions: [a/v1]",
            "releaseName: shop, kubeVersion: 1.30.11+IKS, crds: Skip, apiVersions: [a/v1]",
            "",
        ),
    ];
    for (helm, fields, note) in cases {
        check(&with_helm(helm), fields, note);
    }
}

#[test]
fn several_sources_lend_files_or_become_several_resources() {
    let sources = |revision| {
        application(&format!(
            "sources: [{{repoURL: 'https://g.example.com/p.git', path: shop, helm: {{valueFiles: [a.yaml, $v/env/b.yaml]}}}}, \
             {{repoURL: 'https://g.example.com/p', targetRevision: {revision}, ref: v}}, {{repoURL: 'https://g.example.com/p', path: extras}}]"
        ))
    };
    check(
        &sources("HEAD"),
        "valueFiles: [a.yaml, /env/b.yaml], valuesFrom: null",
        "spec.sources[2] is not a chart",
    );
    check(
        &sources("prod"),
        "valueFiles: [a.yaml], valuesFrom: [{kind: ConfigMap, name: web-values, key: values-1.yaml}]",
        "put it in ConfigMap",
    );

    let two = import(&application(
        "sources: [{repoURL: r.example.com, chart: a}, {repoURL: r.example.com, chart: b, helm: {releaseName: db}}]",
    ));
    let names: Vec<_> = two
        .into_iter()
        .map(|one| one.unwrap().0)
        .map(|one| json!([one["metadata"]["name"], one["spec"]["releaseName"]]))
        .collect();
    assert_eq!(names, [json!(["web-a", "web"]), json!(["db", null])]);
}

#[test]
fn sync_policy_and_ignored_differences_become_drift_settings() {
    let cases = [
        (
            "syncPolicy: {automated: {selfHeal: true, prune: true}, retry: {limit: 2}}",
            "drift: null",
            "spec.syncPolicy.retry.limit is not",
        ),
        (
            "syncPolicy: {automated: {}, syncOptions: [Replace=true]}",
            "drift: {mode: Report}",
            "Replace=true is not",
        ),
        (
            "ignoreDifferences: [{group: apps, kind: Deployment, jsonPointers: [/spec/replicas]}, {kind: Secret, jqPathExpressions: [.data]}]",
            "drift: {ignore: [{kind: Deployment, paths: [/spec/replicas]}]}, approval: Manual",
            "spec.ignoreDifferences[1].jqPathExpressions is not",
        ),
    ];
    for (policy, fields, note) in cases {
        check(
            &application(&format!("source: {{repoURL: r.example.com, chart: a}}, {policy}")),
            fields,
            note,
        );
    }
}

#[test]
fn an_application_that_is_out_of_sync_waits_for_approval() {
    let mut application: Value =
        hrr_render::parse_objects(&application("source: {repoURL: r.example.com, chart: a}"))
            .unwrap()
            .remove(0);
    application["status"] = json!({"sync": {"status": "OutOfSync"}});
    check(&application.to_string(), "approval: Manual", "OutOfSync");
}

#[test]
fn encrypted_value_files_are_to_go_in_a_secret() {
    let source =
        "source: {repoURL: r.example.com, chart: a, helm: {valueFiles: ['secrets://s.yaml']}}";
    check(&application(source), "valueFiles: null", "put it in Secret");
}

#[test]
fn bad_input_names_its_cause() {
    refused(
        &application("source: {chart: a}"),
        "Application argocd/web: spec.source.repoURL is missing",
    );
    refused(
        &application("source: {repoURL: r, chart: a, targetRevision: 1.10}"),
        "targetRevision must be text",
    );
    refused(&application("source: {repoURL: r, path: a, kustomize: {}}"), "no Helm chart");
    refused(&with_helm("values: '[a'"), "spec.source.helm.values is not valid");
    refused(&with_helm("valueFiles: a.yaml"), "spec.source.helm.valueFiles must be a list");
}
