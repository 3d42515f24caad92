//! Plans: `hrr diff`, and approval.

use std::io::Write;
use std::process::Stdio;

use hrr_crd::annotations::APPROVED_PLAN;

use crate::support::*;

fn secret(name: &str, key: &str, value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  {key}: {value}\n"
    )
}

#[track_caller]
fn exits(ran: Ran, code: i32) -> Ran {
    assert_eq!(ran.code, Some(code), "{ran:#?}");
    ran
}

#[track_caller]
fn diff_of(t: &Test, resource: &Value, flags: &str, code: i32) -> Ran {
    exits(t.hrr(&format!("diff -f {} {flags}", t.file("app.json", resource.to_string()))), code)
}

fn report(ran: &Ran) -> Value {
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["releases"][0].take()
}

/// Each change as `action Kind name`.
fn changes(report: &Value) -> Vec<String> {
    let words = |change: &Value| {
        ["action", "kind", "name"].map(|key| change[key].as_str().unwrap()).join(" ")
    };
    items(&report["changes"]).map(words).collect()
}

#[track_caller]
fn waiting_digest(release: &Release) -> String {
    release.wait_reason("AwaitingApproval");
    release.get()["status"]["plan"]["digest"].as_str().unwrap().to_owned()
}

#[test]
fn diff_shows_what_a_failed_revision_has_yet_to_do() {
    let t = Test::new();
    let refused = deployment("web", "web:1").replace("name: web", "name: Web");
    let release =
        t.install("app", &chart("1.0.0", &[&config_map("made", "1"), &refused]), json!({}));
    release.wait_reason("Rejected");

    let report = report(&diff_of(&t, &release.get(), "-o json", 1));
    assert_eq!(changes(&report), ["add Deployment Web"]);
    assert!(report["changes"][0]["refusal"].is_string(), "{report:#}");
}

#[test]
fn diff_shows_the_adoption_that_follows_when_only_the_records_were_deleted() {
    let t = Test::private();
    let setup = hook(&job("setup", "a"), "pre-install");
    let release = t.install("app", &chart("1.0.0", &[&config_map("kept", "1"), &setup]), json!({}));
    release.wait_ready(1);
    t.operator().stop().must();
    t.delete("Secret", "sh.helm.release.v1.app.v1");

    let adoption = report(&diff_of(&t, &release.get(), "-o json", 0));
    assert_eq!((&adoption["action"], &adoption["revision"]), (&json!("Adopt"), &json!(1)));
    t.delete("ConfigMap", "kept");
    let install = report(&diff_of(&t, &release.get(), "-o json", 1));
    assert_eq!(changes(&install), ["add ConfigMap kept", "hook Job setup"]);
}

#[test]
fn diff_shows_every_kind_of_change_and_makes_none() {
    let t = Test::new();
    let (group, account) = (t.group(), json!({"serviceAccountName": t.deployer()}));
    let (same, web) = (config_map("same", "1"), deployment("web", "web:1"));
    let old = chart(
        "1.0.0",
        &[
            &same,
            &web,
            CLAIM,
            &secret("db", "password", "old-hunter2"),
            &job("once", "a"),
            &widget(&group, "w", "{a: x}"),
        ],
    );
    let old = old.file("crds/widget.yaml", widget_crd(&group, &["a"]));
    let release = t.install("app", &old, account.clone());
    release.wait_ready(1);
    let unchanged = diff_of(&t, &release.get(), "", 0);
    assert_eq!(unchanged.stdout, "");

    let hook = hook(&job("migrate", "a"), "pre-upgrade");
    let new = chart(
        "2.0.0",
        &[
            &same,
            &deployment("web", "web:2"),
            &secret("db", "password", "new-hunter2"),
            &job("once", "b"),
            &widget(&group, "w", "{a: x, b: z}"),
            &config_map("added", "1"),
            &hook,
        ],
    );
    let mut new =
        t.resource("app", &new.file("crds/widget.yaml", widget_crd(&group, &["a", "b"])), account);
    let writes = || {
        t.cluster()
            .calls(|call| call.user == ADMIN && call.is_write() && call.uri.contains(&t.ns))
            .must()
            .len()
    };
    let before = writes();
    let found = report(&diff_of(&t, &new, "-o json", 1));
    let text = diff_of(&t, &new, "", 1).stdout;
    assert_eq!(writes(), before);

    assert_eq!(
        changes(&found),
        [
            "remove PersistentVolumeClaim data",
            &format!("change CustomResourceDefinition widgets.{group}"),
            "change Secret db",
            "add ConfigMap added",
            "change Deployment web",
            "change Job once",
            "change Widget w",
            "hook Job migrate",
        ]
    );
    assert_eq!(found["dataLoss"], json!([format!("PersistentVolumeClaim {}/data", t.ns)]));
    assert_eq!(items(&found["changes"]).filter(|change| change["refusal"].is_string()).count(), 1);
    assert_eq!(found["changes"][5]["immutable"], "spec.template");
    assert_mentions(
        &text,
        &[
            "\n-      - image: web:1\n+      - image: web:2\n",
            "+  password: '*** (after)'",
            "+  b: z",
            "data would be lost",
            "immutable",
            "run pre-upgrade hook Job",
            "upgrade to app 2.0.0 as revision 2",
            "wait for approval",
        ],
    );
    for output in [&text, &found.to_string()] {
        assert!(
            !["hunter2", "aHVudGVyMg", "1bnRlcjI", "\x1b"].iter().any(|part| output.contains(part)),
            "{output}"
        );
    }
    new["spec"]["onImmutableChange"] = json!("Recreate");
    assert_eq!(changes(&report(&diff_of(&t, &new, "-o json", 1)))[5], "recreate Job once");
}

#[test]
fn diff_reads_files_as_users_keep_them() {
    let t = Test::new();
    t.repository.add(&chart("1.0.0", &[&config_map("app", "{{ .Values.word }}")])).must();
    let short = format!(
        "apiVersion: hrr.dev/v1alpha1\nkind: HelmRenderedRelease\nmetadata: {{name: app}}\n\
         spec: {{repoURL: '{}', chart: app, values: 'word: hello'}}\n",
        t.repository.url()
    );
    let diff =
        |text: &str, code| exits(t.hrr(&format!("diff -f {}", t.file("app.yaml", text))), code);
    let clean = diff(&short, 1).stdout;
    assert_mentions(
        &clean,
        &["--- /dev/null", "+  value: hello", "install app 1.0.0 as revision 1"],
    );
    let windows = format!("\u{feff}# ours\n---\n{}---\n{short}---\n", config_map("other", ""))
        .replace('\n', "\r\n");
    assert_eq!(diff(&windows, 1).stdout, clean);

    let mut piped = t.command(HRR.as_ref(), "diff -f -");
    let mut piped = piped
        .env("CLICOLOR_FORCE", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    piped.stdin.take().unwrap().write_all(short.as_bytes()).unwrap();
    let coloured = String::from_utf8(piped.wait_with_output().unwrap().stdout).unwrap();
    assert_mentions(&coloured, &["\x1b[32m+  value: hello\x1b[0m"]);

    for (text, cause) in [
        (short.replace("values:", "valuez:"), "unknown field spec.valuez"),
        (short.replace("name: app", "name: app, namespace: other"), "but -n says"),
        (short.replace("chart: app", "chart: absent"), "absent"),
        (config_map("other", ""), "found no HelmRenderedRelease"),
    ] {
        assert_mentions(&diff(&text, 2).stderr, &[cause]);
    }
}

#[test]
fn diff_takes_values_from_the_files_and_hides_secret_ones_everywhere() {
    let t = Test::new();
    let values =
        |password: &str| secret("values", "values.yaml", &format!("'password: {password}'"));
    t.apply_yaml(&values("old-hunter2"));
    let careless = config_map(
        "app",
        r#"{{ if .Values.fail }}{{ fail .Values.password }}{{ end }}{{ .Values.password }}"#,
    );
    let release = t.install(
        "app",
        &chart("1.0.0", &[&careless]),
        json!({"valuesFrom": [{"kind": "Secret", "name": "values"}]}),
    );
    let mut resource = release.wait_ready(1);

    let rotated =
        diff_of(&t, &resource, &format!("-f {}", t.file("values.yaml", values("new-hunter2"))), 1);
    assert_mentions(&rotated.stdout, &["-  value: '[redacted] (before)'\n+  value: '[redacted]'"]);
    resource["spec"]["values"] = json!("fail: true");
    let failed = diff_of(&t, &resource, "", 2);
    assert_mentions(&failed.stderr, &["[redacted]"]);
    assert!(!format!("{rotated:?}{failed:?}").contains("hunter2"));
}

#[test]
fn diff_acts_as_the_caller_and_estimates_what_they_may_not_try() {
    let t = Test::new();
    t.install("app", &chart("1.0.0", &[&deployment("web", "web:1")]), json!({})).wait_ready(1);
    let new = t.resource("app", &chart("2.0.0", &[&deployment("web", "web:2")]), json!({}));
    let reader = format!("{}-reader", t.ns);
    t.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": reader},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}],
    }));
    t.account("reader", "RoleBinding", &reader);
    let as_account = |account: &str| {
        let token = t.kubectl(&format!("create token {account}")).ok();
        let name = format!("{}-{account}", t.ns);
        let config = t.cluster().write_kubeconfig(&name, t.api().url(), token.trim()).must();
        format!("-o json --kubeconfig {}", config.display())
    };
    let estimated = report(&diff_of(&t, &new, &as_account("reader"), 1));
    assert_eq!(estimated["changes"], report(&diff_of(&t, &new, "-o json", 1))["changes"]);
    assert_mentions(&estimated["notes"].to_string(), &["estimated"]);
    assert_mentions(&diff_of(&t, &new, &as_account("default"), 2).stderr, &["forbidden"]);
}

#[test]
fn diff_foresees_an_adoption_and_its_conflicts() {
    let t = Test::new();
    let map = config_map("app", "1") + "{{- if not .Values.lean }}\n  extra: here\n{{- end }}\n";
    let app = chart("1.0.0", &[&map]);
    t.helm3(&format!("install app {}", t.chart_file(&app))).ok();
    let same = t.resource("app", &app, json!({}));
    assert_eq!(report(&diff_of(&t, &same, "-o json", 0))["action"], "Adopt");
    let lean = t.resource("app", &app, json!({"values": "lean: true"}));
    assert_mentions(&diff_of(&t, &lean, "", 1).stdout, &["\n-  extra: here\n"]);
    assert_mentions(
        &diff_of(&t, &t.resource("other", &app, json!({})), "", 2).stderr,
        &["belongs to release"],
    );

    t.apply(lean);
    t.release("app").wait_ready(2);
    assert_eq!(t.get("ConfigMap", "app")["data"], json!({"value": "1"}));
    let rival = t.resource("rival", &app, json!({"releaseName": "app"}));
    assert_mentions(&diff_of(&t, &rival, "", 2).stderr, &["belongs to the HelmRenderedRelease"]);
}

#[test]
fn manual_approval_holds_everything_and_deploys_exactly_what_was_shown() {
    let t = Test::new();
    let crd = format!("widgets.{}", t.group());
    let dice = config_map("dice", r#"{{ randAlphaNum 20 }}{{ now | date "05.000000000" }}"#);
    let many =
        format!("{{{{- range until 60 }}}}\n---\n{}{{{{- end }}}}", config_map("m{{ . }}", "1"));
    let app = chart("1.0.0", &[&dice, &many]).file("crds/widget.yaml", widget_crd(&t.group(), &[]));
    let release =
        t.install("app", &app, json!({"approval": "Manual", "serviceAccountName": t.deployer()}));
    let digest = waiting_digest(&release);
    let summary = release.get()["status"]["plan"]["summary"].take();
    assert_eq!(
        [&summary[1], &summary[51]],
        [&json!(format!("add CustomResourceDefinition {crd}")), &json!("and 12 more")]
    );
    assert!(
        !t.exists("CustomResourceDefinition", &crd)
            && !t.exists("ConfigMap", "dice")
            && release.history().is_empty()
    );

    // Whoever wrote the resource chose its address, not the caller.
    let requests = t.repository.requests().len();
    assert_mentions(&exits(t.hrr("diff app"), 2).stderr, &["--allow-source-net"]);
    assert_eq!(t.repository.requests().len(), requests);
    let shown = exits(t.hrr("diff app --allow-source-net 127.0.0.0/8"), 1).stdout;
    assert_mentions(&shown, &["m59", &format!("--plan {digest}")]);
    assert_mentions(&t.hrr("status app").ok(), &["AwaitingApproval", &digest]);

    t.hrr(&format!("approve app --plan {digest} --wait")).ok();
    assert!(release.wait_ready(1)["status"]["plan"].is_null());
    assert_mentions(&shown, &[t.value("dice").as_str().unwrap()]);
    assert_mentions(&t.hrr("approve app").fails(), &["no plan that waits"]);
}

#[test]
fn a_changed_input_voids_an_approval() {
    let t = Test::new();
    let values = |password: &str| {
        t.apply_yaml(&secret("values", "values.yaml", &format!("'password: {password}'")))
    };
    values("first");
    let app = chart("1.0.0", &[&secret("db", "password", "{{ .Values.password }}")]);
    let spec = json!({"approval": "Manual", "valuesFrom": [{"kind": "Secret", "name": "values"}]});
    let release = t.install("app", &app, spec);
    let first = waiting_digest(&release);

    release.change(json!({"suspend": true})).wait_condition("Suspended", "True");
    release.annotate(APPROVED_PLAN, &first);
    values("second");
    let stale = exits(t.hrr("diff app --allow-source-net 127.0.0.0/8"), 2);
    assert_mentions(&stale.stdout, &["not the plan that waits"]);
    assert_mentions(&t.hrr("resume app --wait").fails(), &["AwaitingApproval"]);
    let second = waiting_digest(&release);
    assert_mentions(&t.hrr(&format!("approve app --plan {first}")).fails(), &["another one"]);

    // The same secret gives another digest, so guesses cannot be tried against one.
    values("first");
    release.wait(|resource| resource["status"]["plan"]["digest"] != second);
    assert_ne!(waiting_digest(&release), first);
    assert!(release.history().is_empty());
    release.annotate(APPROVED_PLAN, &waiting_digest(&release)).wait_ready(1);

    release.change(json!({"values": "a: ["})).wait_reason("RenderFailed");
    release.change(json!({"values": "a: 1"})).wait_reason("AwaitingApproval");
    assert!(release.change(json!({"values": null})).wait_ready(1)["status"]["plan"].is_null());
}

#[test]
fn a_crd_that_only_a_change_of_policy_brings_waits_too() {
    let t = Test::new();
    let crd = format!("widgets.{}", t.group());
    let app = chart("1.0.0", &[&config_map("app", "1")])
        .file("crds/widget.yaml", widget_crd(&t.group(), &[]));
    let release =
        t.install("app", &app, json!({"crds": "Skip", "serviceAccountName": t.deployer()}));
    release.wait_ready(1);
    let digest = waiting_digest(release.change(json!({"crds": "Upgrade", "approval": "Manual"})));
    assert!(!t.exists("CustomResourceDefinition", &crd));
    release.annotate(APPROVED_PLAN, &digest).wait_ready(2);
    assert!(t.exists("CustomResourceDefinition", &crd));
}

#[test]
fn an_upgrade_that_deletes_a_volume_or_a_namespace_waits_by_default() {
    let volume = json!({"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "unused", "hostPath": {"path": "/data"}});
    for (kind, spec) in [("PersistentVolume", volume), ("Namespace", json!({}))] {
        let t = Test::new();
        let name = format!("{}-data", t.ns);
        let object =
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let release = t.install(
            "app",
            &chart("1.0.0", &[&object.to_string()]),
            json!({"serviceAccountName": t.deployer()}),
        );
        release.wait_revision(1);

        let message = release.upgrade(&chart("2.0.0", &[])).wait_reason("AwaitingApproval");

        assert_mentions(&message, &[&format!("deletes {kind} {name}")]);
        assert!(t.get(kind, &name)["metadata"]["deletionTimestamp"].is_null());
    }
}

#[test]
fn an_upgrade_that_deletes_a_claim_waits_by_default() {
    let t = Test::new();
    let release = t.install("app", &chart("1.0.0", &[CLAIM, &config_map("app", "1")]), json!({}));
    release.wait_ready(1);
    let second = waiting_digest(release.upgrade(&chart("2.0.0", &[&config_map("app", "2")])));
    let claim = format!("PersistentVolumeClaim {}/data", t.ns);
    assert_eq!(
        release.get()["status"]["plan"]["summary"],
        json!([
            format!("The plan deletes {claim}"),
            format!("remove {claim}"),
            format!("change ConfigMap {}/app", t.ns)
        ])
    );

    let third = waiting_digest(release.upgrade(&chart("3.0.0", &[&config_map("app", "3")])));
    release.annotate(APPROVED_PLAN, &second).reconcile();
    assert_eq!(waiting_digest(&release), third);
    assert!(t.get("PersistentVolumeClaim", "data")["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(t.value("app"), "1");
    release.annotate(APPROVED_PLAN, &third).wait_ready(2);
    t.wait_gone("PersistentVolumeClaim", "data");
}

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn diff_and_the_operator_agree_about_public_charts_that_make_passwords() {
    for name in ["postgresql-17.1.0", "rabbitmq-16.0.16"] {
        let t = Test::new();
        let release = t.install("db", &corpus_chart(name), json!({"approval": "Manual"}));
        for (revision, values) in [(1, ""), (2, "commonAnnotations: {tier: gold}")] {
            let digest = waiting_digest(release.change(json!({"values": values})));
            let shown = exits(t.hrr("diff db --allow-source-net 127.0.0.0/8"), 1).stdout;
            assert_mentions(&shown, &[&digest]);
            t.hrr("approve db --wait").ok();
            assert_eq!(diff_of(&t, &release.wait_ready(revision), "", 0).stdout, "");
        }
    }
}
