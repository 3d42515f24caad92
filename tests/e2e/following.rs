//! Releases that follow the cluster, and settle.

use crate::support::*;

/// Differs in every way that a render can, unless it is replayed.
const DICE: &str = r#"{{ randAlphaNum 20 }} {{ uuidv4 }} {{ now | date "15:04:05.000000000" }} {{ genPrivateKey "ecdsa" | sha256sum }} {{ (genSelfSignedCertWithKey "a" nil nil 1 (genPrivateKey "ed25519")).Cert | sha256sum }} {{ .Release.Revision }}"#;

/// A template action for the value of a ConfigMap, which is empty if there is none.
fn value_of(name: &str) -> String {
    format!(r#"(lookup "v1" "ConfigMap" .Release.Namespace "{name}" | dig "data" "value" "")"#)
}

/// A chart that throws [`DICE`] and copies the ConfigMap `input`.
fn copier(more: &[&str]) -> Chart {
    let copy = config_map("copy", &format!("{{{{ {} }}}}.", value_of("input")));
    chart("1.0.0", &[&[config_map("dice", DICE).as_str(), &copy][..], more].concat())
}

fn only_if(condition: &str, manifest: &str) -> String {
    format!("{{{{- if {condition} }}}}\n{manifest}{{{{- end }}}}\n")
}

#[test]
fn an_api_that_arrives_upgrades_once_and_only_the_release_that_asked() {
    let t = Test::new();
    let api = format!("{}/v1/Widget", t.group());
    let guarded =
        only_if(&format!(".Capabilities.APIVersions.Has {api:?}"), &config_map("monitor", "on"));
    let asks =
        t.install("asks", &chart("1.0.0", &[&guarded, &config_map("dice", DICE)]), json!({}));
    let deaf = t.install("deaf", &chart("2.0.0", &[&config_map("other", DICE)]), json!({}));
    assert_eq!(asks.wait_ready(1)["status"]["asked"], json!({"absentApis": [api]}));
    let (untouched, dice) = (deaf.wait_ready(1), t.value("dice"));

    t.apply_yaml(&widget_crd(&t.group(), &[]));
    assert_eq!(asks.wait_ready(2)["status"]["asked"], json!({"presentApis": [api]}));
    assert_mentions(&asks.wait_event("ClusterChanged"), &[&api, "now served"]);
    assert_eq!((t.value("monitor"), t.value("dice")), (json!("on"), dice));

    // Its removal would delete an object, so that waits, and is forgotten when the API is back.
    t.delete("CustomResourceDefinition", &format!("widgets.{}", t.group()));
    assert_mentions(&asks.wait_reason("AwaitingApproval"), &["would delete ConfigMap"]);
    assert!(t.exists("ConfigMap", "monitor"));
    t.wait_gone("CustomResourceDefinition", &format!("widgets.{}", t.group()));
    t.apply_yaml(&widget_crd(&t.group(), &[]));
    assert!(asks.wait_ready(2)["status"]["plan"].is_null());
    assert_eq!(asks.history(), ["1 superseded", "2 deployed"]);
    assert_eq!(deaf.get(), untouched);
}

#[test]
fn a_burst_of_changes_makes_one_upgrade_and_new_values_get_new_randomness() {
    let t = Test::new();
    let release = t.install("app", &copier(&[]), json!({}));
    let question = format!("v1/ConfigMap {}/input", t.ns);
    assert_eq!(release.wait_ready(1)["status"]["asked"]["lookups"], json!([question]));
    let dice = t.value("dice");

    (1..=5).for_each(|step| t.apply_yaml(&config_map("input", &step.to_string())));
    release.wait_ready(2);
    assert_mentions(&release.wait_event("ClusterChanged"), &[&question]);
    assert_eq!((t.value("copy"), t.value("dice")), (json!("5."), dice.clone()));

    t.patch("ConfigMap", "input", json!({"data": {"unread": "x"}}));
    release.reconcile().wait_ready(2);
    release.change(json!({"values": "a: 1"})).wait_ready(3);
    let words =
        |dice: &Value| dice.as_str().unwrap().split(' ').map(String::from).collect::<Vec<_>>();
    assert!(words(&dice).iter().zip(words(&t.value("dice"))).all(|(old, new)| *old != new));
}

#[test]
fn a_release_that_does_not_follow_stays_as_it_is() {
    let t = Test::new();
    let release = t.install("app", &copier(&[]), json!({"followCluster": false}));
    release.wait_ready(1);
    t.apply_yaml(&config_map("input", "new"));
    release.reconcile().wait_ready(1);
    release.change(json!({"followCluster": true})).wait_ready(2);
    assert_eq!(t.value("copy"), "new.");
}

#[test]
fn a_looked_up_password_never_changes_and_forbidden_is_not_absent() {
    let t = Test::new();
    let secret = |namespace: &str| {
        format!(
            r#"apiVersion: v1
kind: Secret
metadata: {{name: db}}
data:
  password: {{{{ lookup "v1" "Secret" "{namespace}" "db" | dig "data" "password" (randAlphaNum 20 | b64enc) }}}}
"#
        )
    };
    let release = t.install("app", &copier(&[&secret(&t.ns)]), json!({}));
    release.wait_ready(1);
    let password = t.get("Secret", "db")["data"].clone();
    t.apply_yaml(&config_map("input", "new"));
    release.wait_ready(2);
    release.change(json!({"values": "a: 1"})).wait_ready(3);
    release.upgrade(&chart("2.0.0", &[&secret(&t.ns)])).wait_ready(4);
    assert_eq!(t.get("Secret", "db")["data"], password);

    release.upgrade(&chart("3.0.0", &[&secret(&t.neighbour().ns)]));
    assert_mentions(&release.wait_reason("Forbidden"), &["look up v1/Secret"]);
    assert_eq!(t.get("Secret", "db")["data"], password);
}

#[test]
fn a_chart_that_looks_at_its_own_objects_settles() {
    let t = Test::new();
    let once = only_if(&format!("not {}", value_of("once")), &config_map("once", DICE));
    // Every deploy adds a record to these, and the first a memo.
    let secrets = config_map(
        "secrets",
        r#"{{ lookup "v1" "Secret" .Release.Namespace "" | toJson | sha256sum }}"#,
    );
    let release = t.install("app", &copier(&[&once, &secrets]), json!({}));
    release.wait_ready(1);
    let first = t.value("once");
    release.reconcile().wait_ready(1);

    t.apply_yaml(&config_map("input", "new"));
    release.wait_ready(2);
    release.reconcile().wait_ready(2);
    assert_eq!(t.value("once"), first);
}

#[test]
fn releases_that_look_each_other_up_settle_or_are_stopped() {
    let t = Test::new();
    let install = |name: &'static str, version: &str, other: &str, limit: u32| {
        let next = format!("{{{{ {} | int | add1 | min {limit} }}}}", value_of(other));
        t.install(name, &chart(version, &[&config_map(name, &next)]), json!({}))
    };
    let calm = [install("a", "1.0.0", "b", 3), install("b", "2.0.0", "a", 3)];
    let wild = [install("c", "3.0.0", "d", 1000), install("d", "4.0.0", "c", 1000)];

    let stopped = eventually(|| {
        wild.iter()
            .find(|release| release.get()["status"]["plan"].is_object())
            .context("no plan waits")
    });
    assert_mentions(&stopped.wait_reason("AwaitingApproval"), &["looks like a loop"]);
    stopped.reconcile().wait_reason("AwaitingApproval");
    assert!(wild.iter().all(|release| release.history().len() <= 6));
    for release in calm {
        t.wait("ConfigMap", &release.name, |map| map["data"]["value"] == "3");
        release.reconcile().wait_condition("Ready", "True");
    }
}

#[test]
fn a_retry_keeps_the_randomness_even_if_an_answer_changed_meanwhile() {
    let t = Test::new();
    let image = format!("testbed/{{{{ {} | default \"exit-1\" }}}}", value_of("input"));
    let hook = hook(&job("check", &image), "post-install");
    let release = t.install("app", &copier(&[&hook]), json!({}));
    release.wait_reason("HookFailed");
    let dice = t.value("dice");
    release.reconcile().wait_reason("HookFailed");
    t.apply_yaml(&config_map("input", "normal"));
    release.wait_ready(2);
    assert_eq!(t.value("dice"), dice);
}

#[test]
fn a_busy_lookup_does_not_hasten_the_retries_of_a_failed_hook() {
    let t = Test::new();
    let hook = hook(&job("check", "testbed/exit-1"), "post-install");
    let release = t.install("app", &copier(&[&hook]), json!({}));
    // A neighbour that follows the cluster too shows when a change has had time to be acted on.
    let echo = config_map("echo", &format!("{{{{ {} }}}}.", value_of("clock")));
    let clock = t.install("clock", &chart("2.0.0", &[&echo]), json!({}));
    clock.wait_ready(1);
    release.wait_reason("HookFailed");
    // However slow the machine, the pauses double until three changes have been acted on within one.
    let mut within_a_pause = 0;
    for step in 2.. {
        let changed = jiff::Timestamp::now();
        t.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "input"}, "data": {"unread": step.to_string()}}));
        t.apply_yaml(&config_map("clock", &step.to_string()));
        clock.wait_ready(step);

        let is_run = |call: &Call| call.resource == "jobs" && call.verb != "delete";
        let runs: Vec<_> =
            t.writes().into_iter().filter(is_run).map(|call| call.received).collect();
        let pause_end = |run: usize| runs[run] + std::time::Duration::from_secs(5 << run);
        assert!((1..runs.len()).all(|run| runs[run] >= pause_end(run - 1)), "it ran at {runs:?}");
        let last = runs.len() - 1;
        within_a_pause +=
            u32::from(runs[last] < changed && jiff::Timestamp::now() < pause_end(last));
        if within_a_pause == 3 {
            break;
        }
    }
}

#[test]
fn lost_random_values_are_not_replaced_unasked() {
    let t = Test::new();
    let release = t.install("app", &copier(&[]), json!({}));
    release.wait_ready(1);
    let dice = t.value("dice");
    let memo = t.list("Secret", "").into_iter().find(|secret| secret["type"] == "hrr.dev/memo");
    t.delete("Secret", memo.unwrap()["metadata"]["name"].as_str().unwrap());
    t.apply_yaml(&config_map("input", "new"));
    assert_mentions(&release.wait_reason("AwaitingApproval"), &["random values are gone"]);
    release.reconcile().wait_reason("AwaitingApproval");
    assert_eq!(t.value("dice"), dice);

    t.hrr("approve app --wait").ok();
    t.apply_yaml(&config_map("input", "newer"));
    release.wait_ready(3);
}

#[test]
fn a_new_kubernetes_version_upgrades_only_the_release_that_read_it() {
    let t = Test::private();
    let asks = t.install(
        "asks",
        &chart("1.0.0", &[&config_map("seen", "{{ .Capabilities.KubeVersion.Version }}")]),
        json!({}),
    );
    let other = t.install(
        "other",
        &chart("2.0.0", &[&config_map("other", "{{ randAlpha 9 }}")]),
        json!({}),
    );
    asks.wait_ready(1);
    other.wait_ready(1);

    t.cluster().start_api_server_with(&["--version=v1.34.3+next".into()]).must();

    asks.wait_ready(2);
    assert_eq!(t.value("seen"), "v1.34.3+next");
    assert_mentions(&asks.wait_event("ClusterChanged"), &["v1.34.3+next"]);
    other.reconcile().wait_ready(1);
}

/// Both halves need a cluster of their own, which is costly.
#[test]
fn following_survives_restarts_and_an_unreachable_api() {
    let t = Test::private();
    across_restarts(&t);
    with_an_unreachable_api(&t.neighbour());
}

fn across_restarts(t: &Test) {
    let other = t.neighbour();
    let release = t.install("app", &copier(&[]), json!({}));
    let manual = other.install("app", &copier(&[]), json!({"approval": "Manual"}));
    release.wait_ready(1);
    manual.wait_reason("AwaitingApproval");
    let (dice, plan) = (t.value("dice"), manual.get()["status"]["plan"].clone());
    for _ in 0..20 {
        release.reconcile().wait_ready(1);
    }
    t.restart_operator();
    manual.reconcile().wait_reason("AwaitingApproval");
    assert_eq!(manual.get()["status"]["plan"], plan);
    release.reconcile().wait_ready(1);

    t.operator().stop().must();
    t.apply_yaml(&config_map("input", "unseen"));
    other.hrr("approve app").ok();
    t.operator().start().must();
    release.wait_ready(2);
    manual.wait_ready(1);
    assert_mentions(&release.wait_event("ClusterChanged"), &["/input changed"]);
    t.apply_yaml(&config_map("input", "seen"));
    release.wait_ready(3);
    assert_eq!(t.value("dice"), dice);
}

fn with_an_unreachable_api(t: &Test) {
    let api = format!("{}/v1", t.group());
    t.apply_yaml(&widget_crd(&t.group(), &[]));
    let install = |name: &'static str, version: &str, condition: String| {
        let release = t.install(
            name,
            &chart(version, &[&only_if(&condition, &config_map(name, "on"))]),
            json!({}),
        );
        t.wait_present("ConfigMap", name);
        release.wait_condition("Ready", "True");
        release
    };
    let asks = install("asks", "1.0.0", format!(".Capabilities.APIVersions.Has {api:?}"));
    let lists = install("lists", "2.0.0", format!("has {api:?} .Capabilities.APIVersions"));
    let probe = config_map(
        "probe",
        &format!("{{{{ len (lookup {api:?} \"Widget\" .Release.Namespace \"a\") }}}}"),
    );

    // The API is handed to a Service that does not exist.
    let service = format!("v1.{}", t.group());
    t.wait_present("APIService", &service);
    t.patch("APIService", &service, json!({
        "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}},
        "spec": {"service": {"namespace": t.ns, "name": "nobody"}, "insecureSkipTLSVerify": true},
    }));
    let probing =
        t.install("probe", &chart("3.0.0", &[&probe]), json!({"serviceAccountName": t.deployer()}));
    probing.wait(|resource| {
        probing.reconcile();
        condition(resource, "Ready")["message"]
            .as_str()
            .is_some_and(|why| why.contains("unreachable"))
    });

    t.install("unrelated", &chart("4.0.0", &[&config_map("unrelated", "")]), json!({}))
        .wait_ready(1);
    for release in [&asks, &lists] {
        let history = release.history();
        release.reconcile().wait_condition("Ready", "True");
        assert_eq!(release.history(), history);
    }
    asks.change(json!({"values": "a: 1"})).wait_condition("Ready", "True");
    lists.change(json!({"values": "a: 1"}));
    assert_mentions(&lists.wait_reason("AwaitingApproval"), &[&api, "unreachable"]);
    assert!(t.exists("ConfigMap", "asks") && t.exists("ConfigMap", "lists"));
}
