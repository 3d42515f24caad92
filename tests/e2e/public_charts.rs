//! Faults that users of `helm template` reported, replayed with the charts that they used.

use crate::support::*;

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn vcluster_without_a_service_account_says_which_permission_it_lacks() {
    let t = Test::new();
    let app = t.install("vc", &corpus_chart("vcluster-0.19.6"), json!({}));
    assert_mentions(&app.wait_reason("Forbidden"), &["Role", "endpoints", "serviceAccountName"]);
    assert!(!t.exists("StatefulSet", "vc"));
}

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn both_helms_can_read_and_uninstall_a_vcluster_and_it_stays_uninstalled() {
    for helm in Helm::BOTH {
        let t = Test::new();
        let spec = json!({"serviceAccountName": t.deployer(), "values": "sync: {ingresses: {enabled: true}}"});
        let app = t.install("vc", &corpus_chart("vcluster-0.19.6"), spec);
        app.wait_ready(1);

        let run = |args| t.helm_as(helm, args);
        assert_eq!(run("list -o json").json()[0]["chart"], "vcluster-0.19.6");
        assert_eq!(run("status vc -o json").json()["info"]["status"], "deployed");
        assert_eq!(run("history vc -o json").json()[0]["revision"], 1);
        let values = run("get values vc --all -o json").json();
        assert_eq!(
            [&values["sync"]["ingresses"]["enabled"], &values["sync"]["pods"]["enabled"]],
            [true, true]
        );
        assert_mentions(
            &run("get manifest vc").ok(),
            &["# Source: vcluster/templates/", "kind: StatefulSet"],
        );

        let writes = t.writes_during(|| {
            run("uninstall vc").ok();
            app.wait_reason("Uninstalled");
            // A whole install in the same namespace gives the operator time to undo the uninstall, if it would.
            t.install("later", &chart("1.0.0", &[&config_map("later", "x")]), json!({}))
                .wait_ready(1);
        });

        let deployer =
            |call: &&Call| call.acting_as.as_ref().is_some_and(|user| user.ends_with(":deployer"));
        let succeeded: Vec<_> =
            writes.iter().filter(deployer).filter(|call| call.status < 300).collect();
        assert!(succeeded.is_empty(), "{succeeded:#?}");
        assert_eq!(condition(&app.get(), "Ready")["reason"], "Uninstalled");
        assert!(!t.exists("StatefulSet", "vc") && !t.exists("Service", "vc"));
        assert_eq!(app.history(), [""; 0]);
    }
}

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn clickhouse_crds_are_upgraded_first_then_hold_still_and_outlive_the_release() {
    let t = Test::private();
    let crds = || {
        let all = t.list("crd", "").into_iter();
        let ours = all.filter(|crd| crd["spec"]["group"] == "clickhouse.altinity.com");
        ours.map(|crd| {
            ["uid", "generation", "resourceVersion"].map(|field| crd["metadata"][field].clone())
        })
        .collect::<Vec<_>>()
    };
    let spec = json!({"serviceAccountName": t.deployer()});
    let app = t.install("db", &corpus_chart("altinity-clickhouse-operator-0.21.2"), spec);
    app.wait_ready(1);
    let installed = crds();
    assert_eq!(installed.len(), 3);
    t.apply_yaml("{apiVersion: clickhouse.altinity.com/v1, kind: ClickHouseInstallation, metadata: {name: data}, spec: {}}");

    let writes = t.writes_during(|| {
        app.upgrade(&corpus_chart("altinity-clickhouse-operator-0.22.2")).wait_ready(2)
    });

    let mut order: Vec<_> =
        writes.iter().filter(|call| call.acting_as.is_some()).map(|call| &*call.resource).collect();
    assert!(order.contains(&"deployments"), "{order:?}");
    order.dedup();
    assert_eq!(
        order.iter().rposition(|resource| *resource == "customresourcedefinitions"),
        Some(0),
        "{order:?}"
    );
    let upgraded = crds();
    let installations = t.get("crd", "clickhouseinstallations.clickhouse.altinity.com");
    assert_eq!(installations["metadata"]["labels"]["clickhouse.altinity.com/chop"], "0.22.2");
    assert_eq!(installations["metadata"]["generation"], 2);

    app.reconcile();
    t.restart_operator();
    app.reconcile().change(json!({"values": "podAnnotations: {again: 'yes'}"})).wait_ready(3);
    assert_eq!(crds(), upgraded);

    app.delete().wait_gone();
    assert!(t.list("Deployment", "").is_empty());
    assert_eq!(crds(), upgraded);
    assert!(t.exists("ClickHouseInstallation", "data"));
}

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn openshift_console_is_the_same_from_values_object_as_from_values() {
    const REDIRECT: &str = r#"{"Type": "redirect", "RedirectConfig": {"Protocol": "HTTPS", "Port": "443", "StatusCode": "HTTP_301"}}"#;
    let values = format!(
        r#"
replicaCount: 2
oidcIdentityProvider: example
serviceAccount: {{create: true, name: console}}
secrets:
  idpSecret: {{clientSecret: ZXhhbXBsZQ==}}
  oidcCookiesEncryption: {{create: false}}
bridgeEnvironmentVariables:
  BRIDGE_BASE_ADDRESS: https://console.example.com
  BRIDGE_USER_AUTH_OIDC_CLIENT_ID: console
  BRIDGE_USER_AUTH_OIDC_ISSUER_URL: https://idp.example.com
ingress:
  enabled: true
  annotations:
    alb.ingress.kubernetes.io/listen-ports: '[{{"HTTP": 80}}, {{"HTTPS": 443}}]'
    alb.ingress.kubernetes.io/actions.ssl-redirect: '{REDIRECT}'
"#
    );
    let chart = corpus_chart("openshift-console-1.2.0");
    let deploy = |spec: Value| {
        let t = Test::new();
        let file = t.file("console.json", t.resource("console", &chart, spec).to_string());
        t.kubectl(&format!("apply -f {file}")).ok();
        t.release("console").wait_ready(1);
        let (ingress, deployment) =
            (t.list("Ingress", "").remove(0), t.list("Deployment", "").remove(0));
        assert_eq!(
            ingress["metadata"]["annotations"]["alb.ingress.kubernetes.io/actions.ssl-redirect"],
            REDIRECT
        );
        assert_eq!(deployment["spec"]["replicas"], 2);
        let manifest = t.helm("get manifest console").ok();
        [manifest, ingress["spec"].to_string(), deployment["spec"].to_string()]
            .map(|text| text.replace(&t.ns, "NAMESPACE"))
    };

    let object: Value = serde_saphyr::from_str(&values).unwrap();
    assert_eq!(deploy(json!({"valuesObject": object})), deploy(json!({"values": values})));
}
