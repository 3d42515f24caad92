//! Several replicas: the Lease, shards, and the certificate that they share.

use std::collections::BTreeSet;

use crate::support::*;

const NAMESPACE: &str = "hrr-system";

fn leads(operator: &Operator) -> bool {
    let metrics = operator.get("/metrics").must();
    metrics.lines().any(|line| line.starts_with("hrr_leader{") && line.ends_with(" 1"))
}

#[track_caller]
fn wait_leads(operator: &Operator, wanted: bool) {
    eventually(|| {
        ensure!(leads(operator) == wanted, "leading is not {wanted}");
        Ok(())
    });
}

fn lease(t: &Test) -> Value {
    t.api().get("Lease", NAMESPACE, "hrr").must().unwrap()["spec"].take()
}

fn install(t: &Test, name: &str, labels: Value) {
    let mut resource =
        t.resource(name, &chart("1.0.0", &[&config_map("{{ .Release.Name }}", "a")]), json!({}));
    resource["metadata"]["labels"] = labels;
    t.apply(resource);
}

fn convert(t: &Test) -> anyhow::Result<Value> {
    let path = format!("/apis/hrr.dev/v1alpha1/namespaces/{}/helmrenderedreleases/a", t.ns);
    t.api().request("GET", &path, &[], None)?.success()
}

#[test]
fn one_replica_of_each_shard_reconciles_and_hands_over() {
    let t = Test::private_with(Setup { proxy: true, ..Setup::default() });
    install(&t, "a", json!({}));
    t.release("a").wait_ready(1);
    let mut second = t.another_operator();
    second.start().must();
    assert!(leads(&t.operator()) && !leads(&second));
    assert!(!second.get("/metrics").must().contains("hrr_release_ready{"));

    // Cut off from the API server, the leader gives up before the other may start.
    t.proxy().inject(|_| Some(Fault::StopBefore));
    wait_leads(&second, true);
    assert!(!leads(&t.operator()));
    t.proxy().heal();
    install(&t, "b", json!({}));
    t.release("b").wait_ready(1);
    eventually(|| convert(&t));

    // After SIGTERM the Lease is released, not left to expire.
    let mut changes = t
        .api()
        .watch(&t.api().collection("Lease", NAMESPACE).must(), std::time::Duration::from_secs(60))
        .must();
    assert!(second.stop().must().success());
    assert!(changes.any(|change| change.must()["object"]["spec"]["holderIdentity"].is_null()));
    wait_leads(&t.operator(), true);
    install(&t, "c", json!({}));
    t.release("c").wait_ready(1);
    eventually(|| convert(&t));

    // After a crash, the same replica is the same holder.
    let before = lease(&t);
    t.operator().start().must();
    wait_leads(&t.operator(), true);
    assert_eq!(lease(&t)["holderIdentity"], before["holderIdentity"]);

    t.operator().args = vec!["--selector=shard=east".to_owned()];
    t.restart_operator();
    install(&t, "west", json!({"shard": "west"}));
    install(&t, "east", json!({"shard": "east"}));
    t.release("east").wait_ready(1);
    assert_eq!(t.release("west").get()["status"], Value::Null);
    second.args = vec!["--selector=shard=west".to_owned()];
    second.start().must();
    t.release("west").wait_ready(1);
    assert!(leads(&t.operator()) && leads(&second));

    let mut mistaken = t.another_operator();
    mistaken.args = vec!["--selector=shard in east".to_owned()];
    assert_mentions(&format!("{:#}", mistaken.start().unwrap_err()), &["invalid --selector"]);
}

#[test]
fn conversion_never_fails_while_the_certificate_rotates() {
    let t = Test::private_with(Setup {
        operator_args: &["--certificate-lifetime=24s"],
        ..Setup::default()
    });
    install(&t, "a", json!({}));
    let bundle = || {
        let crd = t.get("crd", hrr_crd::CRD_NAME);
        crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let authority = || {
        let secret = t.api().get("Secret", NAMESPACE, "hrr-webhook-ca").must()?;
        Some(secret["data"]["ca.crt"].as_str()?.to_owned())
    };
    // Each change of the bundle makes the API server connect anew, so the certificates are really checked.
    let wait_replaced = |old: Option<String>| {
        let mut seen = BTreeSet::new();
        let new = eventually(|| {
            convert(&t).must();
            seen.insert(bundle());
            let new = authority().filter(|new| Some(new) != old.as_ref() && seen.contains(new));
            new.context("the new authority is not yet trusted alone")
        });
        assert!(seen.iter().any(|both| both.len() > new.len() * 3 / 2), "there was no overlap");
        convert(&t).must();
        Some(new)
    };
    let renewed = wait_replaced(authority());
    let path = t.api().path("Secret", NAMESPACE, "hrr-webhook-ca").must();
    t.api().delete(&path, &json!({})).must().success().must();
    wait_replaced(renewed);
}
