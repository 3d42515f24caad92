//! Flux HelmReleases and their sources.

use super::*;

fn helm_release(spec: &str, kind: &str, source: &str) -> String {
    format!(
        "{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: web, namespace: team-a}}, spec: {{{spec}}}}}\n---\n\
         {{apiVersion: source.toolkit.fluxcd.io/v1, kind: {kind}, metadata: {{name: s}}, spec: {{{source}}}}}"
    )
}

fn with_flux(spec: &str) -> String {
    let chart =
        "chart: {spec: {chart: shop, version: 1.x, sourceRef: {kind: HelmRepository, name: s}}}";
    helm_release(&format!("{chart}, {spec}"), "HelmRepository", "url: 'https://c.example.com'")
}

#[test]
fn each_setting_is_carried_over_or_noted() {
    let cases = [
        (
            "interval: 5m, values: {a: 1}",
            "source: {repository: {url: 'https://c.example.com', chart: shop, version: 1.x}}, valuesObject: {a: 1}, releaseName: null",
            "spec.suspend",
        ),
        (
            "targetNamespace: apps, storageNamespace: apps",
            "releaseName: apps-web, targetNamespace: apps",
            "needs a ServiceAccount (--service-account): it deploys to namespace apps",
        ),
        (
            "targetNamespace: apps, releaseName: web",
            "releaseName: null, approval: Manual",
            "records outside its namespace",
        ),
        (
            "timeout: 9m, maxHistory: 3, serviceAccountName: d, dependsOn: [{name: db}]",
            "timeout: 9m, maxHistory: 3, serviceAccountName: d, dependsOn: [{name: db}]",
            "waits for db",
        ),
        (
            "upgrade: {crds: Skip, remediation: {retries: 3}}, test: {enable: true}",
            "crds: CreateOnly, onFailure: Rollback",
            "spec.test.enable is not",
        ),
        ("install: {crds: Skip}", "crds: Skip, onFailure: null", ""),
        ("postRenderers: [{kustomize: {}}]", "approval: Manual", "spec.postRenderers is not"),
        (
            "valuesFrom: [{kind: Secret, name: v, valuesKey: k, optional: true}]",
            "valuesFrom: [{kind: Secret, name: v, key: k, optional: true}]",
            "",
        ),
        (
            "values: {a: {c: 1}}, valuesFrom: [{kind: Secret, name: v, targetPath: a.b, literal: true}]",
            "valuesFrom: [{kind: Secret, name: v, targetPath: a.b}]",
            "",
        ),
        (
            "values: {a: {b: 1}}, valuesFrom: [{kind: Secret, name: v, targetPath: a.b, literal: true}]",
            "approval: Manual",
            "now loses",
        ),
        (
            "driftDetection: {mode: warn, ignore: [{paths: [''], target: {kind: Job}}, {paths: [/a], target: {name: 'w.*'}}]}",
            "drift: {mode: Report, ignore: [{kind: Job}]}",
            "ignore[1] is not carried over",
        ),
    ];
    for (spec, fields, note) in cases {
        check(&with_flux(spec), fields, note);
    }
    let long = "n".repeat(50);
    check(
        &with_flux(&format!("targetNamespace: {long}, storageNamespace: {long}")),
        &format!("releaseName: {}-61dfa7c26e9c", &long[..40]),
        "",
    );
}

#[test]
fn git_and_oci_sources_keep_their_references_and_secrets() {
    let git = "chart: {spec: {chart: ./c/shop, valuesFiles: [./c/shop/values.yaml, c/prod.yaml], sourceRef: {kind: GitRepository, name: s, namespace: flux}}}";
    check(
        &helm_release(
            git,
            "GitRepository",
            "url: 'ssh://git@g.example.com:22/p', ref: {branch: b, tag: v1}, secretRef: {name: key}, interval: 1h",
        ),
        "source: {git: {url: 'https://g.example.com/p', revision: v1, path: c/shop}, secretRef: {name: key}, interval: 1h}, valueFiles: [/c/prod.yaml], approval: Manual",
        "copy Secret key from namespace flux",
    );
    check(
        &helm_release(
            "chartRef: {kind: OCIRepository, name: s}",
            "OCIRepository",
            "url: 'oci://r.example.com/shop', ref: {semver: 1.x}, insecure: true, verify: {provider: cosign}",
        ),
        "source: {oci: {url: 'oci://r.example.com/shop', version: 1.x, plainHTTP: true}}, approval: Manual",
        "OCIRepository team-a/s: spec.verify.provider is not carried over",
    );
}

#[test]
fn a_source_that_is_missing_or_of_another_kind_is_named() {
    let missing = helm_release("chartRef: {kind: OCIRepository, name: other}", "OCIRepository", "");
    refused(&missing, "OCIRepository team-a/other, is not in the input");
    let chart = "chart: {spec: {chart: a, sourceRef: {kind: Bucket, name: s}}}";
    refused(&helm_release(chart, "Bucket", ""), "its source is Bucket");
}
