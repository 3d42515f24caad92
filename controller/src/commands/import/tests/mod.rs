use hrr_release::Info;
use serde_json::value::to_raw_value;

use super::*;
use crate::commands::files::objects;

fn import(text: &str) -> Vec<Result<(Value, String)>> {
    let finish = |draft: Draft| {
        let (resource, notes) = draft.finish(None);
        (resource, notes.join("\n"))
    };
    convert(&objects(text).unwrap(), "").into_iter().map(|draft| draft.map(finish)).collect()
}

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

/// Each member of `fields` is exactly that in the spec, approval is Manual only if they say so, and a note has `note`.
#[track_caller]
fn check(input: &str, fields: &str, note: &str) {
    let (resource, notes) = import(input).remove(0).unwrap();
    let expected = objects(&format!("{{{fields}}}")).unwrap().remove(0);
    for field in expected.as_object().unwrap().keys().map(String::as_str).chain(["approval"]) {
        assert_eq!(resource["spec"][field], expected[field], "{field} of {input}\n{notes}");
    }
    assert!(notes.contains(note), "no {note:?} for {input} in\n{notes}");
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
fn argo_cd_sources() {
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
fn argo_cd_values_keep_their_precedence() {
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
fn several_argo_cd_sources() {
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
fn argo_cd_policies() {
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
    application["status"] = serde_json::json!({"sync": {"status": "OutOfSync"}});
    check(&application.to_string(), "approval: Manual", "OutOfSync");
}

#[test]
fn encrypted_value_files_are_to_go_in_a_secret() {
    let source =
        "source: {repoURL: r.example.com, chart: a, helm: {valueFiles: ['secrets://s.yaml']}}";
    check(&application(source), "valueFiles: null", "put it in Secret");
}

#[test]
fn flux_settings() {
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
fn flux_sources() {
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
fn bad_input_names_its_cause() {
    let cases = [
        (
            application("source: {chart: a}"),
            "Application argocd/web: spec.source.repoURL is missing",
        ),
        (
            application("source: {repoURL: r, chart: a, targetRevision: 1.10}"),
            "targetRevision must be text",
        ),
        (application("source: {repoURL: r, path: a, kustomize: {}}"), "no Helm chart"),
        (with_helm("values: '[a'"), "spec.source.helm.values is not valid"),
        (with_helm("valueFiles: a.yaml"), "spec.source.helm.valueFiles must be a list"),
        (
            helm_release("chartRef: {kind: OCIRepository, name: other}", "OCIRepository", ""),
            "OCIRepository team-a/other, is not in the input",
        ),
        (
            helm_release(
                "chart: {spec: {chart: a, sourceRef: {kind: Bucket, name: s}}}",
                "Bucket",
                "",
            ),
            "its source is Bucket",
        ),
    ];
    for (input, cause) in cases {
        let error = format!("{:#}", import(&input).remove(0).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_release_keeps_its_values_to_itself_unless_asked() {
    let record = Record {
        name: "web".into(),
        namespace: "team-a".into(),
        version: 2,
        info: Info { status: Status::Deployed, ..Info::default() },
        chart: to_raw_value(&json!({"metadata": {"name": "shop", "version": "1.2.0"}}))
            .unwrap()
            .into(),
        config: json!({"password": "hunter2"}),
        manifest: "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: hunter2}}"
            .into(),
        hooks: Vec::new(),
        apply_method: None,
        labels: [].into(),
    };
    let (resource, notes) =
        helm::convert(&record, "oci://r.example.com/shop", None, false).unwrap().finish(None);
    let oci = json!({"url": "oci://r.example.com/shop", "version": "1.2.0"});
    assert_eq!(
        resource["spec"],
        json!({"source": {"oci": oci}, "valuesFrom": [{"kind": "Secret", "name": "web-values"}]})
    );
    assert!(
        !notes.concat().contains("hunter2") && !notes.concat().contains("ServiceAccount"),
        "{notes:?}"
    );
    let (resource, _) =
        helm::convert(&record, "https://c.example.com", None, true).unwrap().finish(None);
    assert_eq!(resource["spec"]["valuesObject"], record.config);
}

#[test]
fn what_admin_cannot_deploy_is_named() {
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: x}";
    let cases = [
        ("apiVersion: networking.k8s.io/v1, kind: NetworkPolicy".to_owned(), None),
        ("apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: a}".into(), None),
        (
            "apiVersion: v1, kind: Service, metadata: {name: x, namespace: b}".into(),
            Some("Service x is in namespace b"),
        ),
        (
            "apiVersion: e.io/v1, kind: Thing, metadata: {name: x}".into(),
            Some("Thing x is of a custom kind"),
        ),
        (format!("{rbac}, kind: ClusterRole"), Some("ClusterRole x is closed to `admin`")),
        (format!("{rbac}, kind: RoleBinding, roleRef: {{kind: ClusterRole, name: view}}"), None),
        (
            format!(
                "{rbac}, kind: Role, rules: [{{apiGroups: [''], resources: [pods, endpoints], verbs: [get]}}]"
            ),
            None,
        ),
        (
            format!(
                "{rbac}, kind: Role, rules: [{{apiGroups: [''], resources: [pods, endpoints], verbs: [create]}}]"
            ),
            Some("Role x grants create on endpoints"),
        ),
    ];
    for (fields, expected) in cases {
        assert_eq!(
            rights::beyond_admin(&objects(&format!("{{{fields}}}")).unwrap()[0], "a").as_deref(),
            expected
        );
    }
}
