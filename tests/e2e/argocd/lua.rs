//! The Lua of deploy/argocd, run over what the operator really wrote, with no more libraries than Argo CD grants.

use std::process::Command;

use super::*;

/// A value as Argo CD hands it to Lua, which drops nulls.
fn literal(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    let quoted = |text: &str| {
        format!("'{}'", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>())
    };
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => quoted(text),
        Value::Array(items) => table(items.iter().map(literal).collect()),
        Value::Object(members) => table(
            members
                .iter()
                .map(|(key, item)| format!("[{}]={}", quoted(key), literal(item)))
                .collect(),
        ),
        scalar => scalar.to_string(),
    }
}

/// Runs a script, and prints these expressions of its `result`, with tabs between them.
fn run(script: &Value, object: &Value, shown: &str) -> Ran {
    let (script, object) = (literal(script), literal(object));
    let program = format!(
        "local granted = {{obj = {object}, table = table}}
         for name, value in pairs(_G) do
           if type(value) == 'function' then granted[name] = value end
         end
         getmetatable('').__index = nil
         local result = setfenv(assert(loadstring({script})), granted)()
         print({shown})"
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, program).unwrap();
    Ran::of(Command::new("lua5.1").arg(file.path()))
}

fn customization(what: &str) -> Value {
    example(SETTINGS)["data"][format!("resource.customizations.{what}.hrr.dev_HelmRenderedRelease")]
        .take()
}

#[track_caller]
fn assert_health(resource: &Value, status: &str, words: &[&str]) {
    let health = run(&customization("health"), resource, "result.status, result.message").ok();
    assert_eq!(health.split('\t').next(), Some(status), "{health}");
    assert_mentions(&health, words);
}

fn actions() -> Value {
    serde_saphyr::from_str(customization("actions").as_str().unwrap()).unwrap()
}

fn act(name: &str, resource: &Value, shown: &str) -> Ran {
    let actions = actions();
    let action = items(&actions["definitions"]).find(|action| action["name"] == name).unwrap();
    run(&action["action.lua"], resource, shown)
}

/// Runs an action, and returns one of the annotations that it leaves.
fn annotation_after(action: &str, resource: &Value, key: &str) -> String {
    act(action, resource, &format!("result.metadata.annotations['{key}']")).ok().trim().to_owned()
}

/// Asserts that the menu offers just these actions, and that the others refuse to run.
#[track_caller]
fn assert_offers(resource: &Value, offered: &[&str]) {
    let actions = actions();
    for name in items(&actions["definitions"]).map(|action| action["name"].as_str().unwrap()) {
        let disabled =
            run(&actions["discovery.lua"], resource, &format!("result.{name}.disabled")).ok();
        assert_eq!(disabled.trim() == "false", offered.contains(&name), "{name} in the menu");
        let ran = act(name, resource, "result.kind");
        assert_eq!(ran.code == Some(0), offered.contains(&name), "{name}: {}", ran.stderr);
    }
}

fn web(version: &str, image: &str) -> Chart {
    chart(version, &[&deployment("web", image)])
}

#[test]
#[ignore = "needs lua5.1"]
fn health_follows_a_release_through_its_life() {
    let t = Test::new();
    let unseen = t.apply(t.resource("web", &web("1.0.0", "testbed/hold"), json!({})));
    assert_health(&unseen, "Progressing", &["Waiting for hrr"]);

    let release = t.release("web");
    let names_it = |resource: &Value| {
        condition(resource, "Ready")["message"]
            .as_str()
            .is_some_and(|why| why.contains("Deployment"))
    };
    assert_health(&release.wait(names_it), "Progressing", &["Deployment", "web"]);

    t.steer_pods("app=web", "normal");
    assert_health(&release.wait_ready(1), "Healthy", &["Revision 1"]);
    assert_health(&t.get("hrr.dev/v1alpha1/HelmRenderedRelease", "web"), "Healthy", &[]);

    // The answer to the patch still has the status of the spec before.
    let changed = t.patch("hrr", "web", json!({"spec": {"suspend": true}}));
    assert_health(&changed, "Progressing", &[]);
    release.wait_condition("Suspended", "True");
    assert_health(&release.get(), "Suspended", &["resumed"]);

    release.upgrade(&chart("2.0.0", &["{{ fail \"no way\" }}"])).change(json!({"suspend": null}));
    release.wait_reason("RenderFailed");
    assert_health(&release.get(), "Degraded", &["RenderFailed", "no way"]);

    release.change(json!({"source": {"repository": {"version": "9.9.9"}}}));
    release.wait_reason("SourceFailed");
    assert_health(&release.get(), "Degraded", &["SourceFailed", "9.9.9"]);
}

#[test]
#[ignore = "needs lua5.1"]
fn a_held_release_is_not_healthy_and_reconcile_ends_the_hold() {
    let t = Test::new();
    let release = t.install("web", &web("1.0.0", "web"), json!({}));
    release.wait_ready(1);

    t.helm(&format!("upgrade web {}", t.chart_file(&web("1.1.0", "web")))).ok();
    release.wait_reason("Overridden");
    assert_health(&release.get(), "Suspended", &["Overridden", "Helm"]);

    let key = hrr_crd::annotations::RECONCILE_AT;
    let reconcile = || release.annotate(key, &annotation_after("reconcile", &release.get(), key));
    reconcile().wait_ready(3);

    t.helm("uninstall web").ok();
    release.wait_reason("Uninstalled");
    assert_health(&release.get(), "Degraded", &["Uninstalled", "Helm"]);
    reconcile().wait_condition("Ready", "True");
}

#[test]
#[ignore = "needs lua5.1"]
fn drift_and_an_outage_of_the_source_show_in_the_message_of_a_healthy_release() {
    let t = Test::new();
    let spec = json!({"drift": {"mode": "Report"}, "source": {"repository": {"version": "1.x"}}});
    let release = t.install("web", &chart("1.0.0", &[&config_map("web", "a")]), spec);
    release.wait_ready(1);

    t.patch("ConfigMap", "web", json!({"data": {"value": "b"}}));
    release.wait_condition("Drifted", "True");
    assert_health(&release.get(), "Healthy", &["drifted", "/data/value"]);

    t.repository.take_down();
    release.reconcile().wait_condition("SourceAvailable", "False");
    assert_health(&release.wait_ready(1), "Healthy", &["source is unavailable"]);
}

#[test]
#[ignore = "needs lua5.1"]
fn an_action_runs_only_where_it_makes_sense() {
    let t = Test::new();
    let release = t.install("web", &web("1.0.0", "web"), json!({"approval": "Manual"}));
    release.wait_reason("AwaitingApproval");
    assert_health(&release.get(), "Suspended", &["AwaitingApproval"]);
    assert_offers(&release.get(), &["reconcile", "suspend", "approve"]);

    let with_old_plan = t.patch("hrr", "web", json!({"spec": {"valuesObject": {"a": 1}}}));
    assert!(with_old_plan["status"]["plan"].is_object());
    assert_offers(&with_old_plan, &["reconcile", "suspend"]);

    release.wait_reason("AwaitingApproval");
    let key = hrr_crd::annotations::APPROVED_PLAN;
    let ready =
        release.annotate(key, &annotation_after("approve", &release.get(), key)).wait_ready(1);
    assert_offers(&ready, &["reconcile", "suspend"]);
    let shown = "result.apiVersion, result.spec.suspend";
    assert_eq!(act("suspend", &ready, shown).ok(), "hrr.dev/v1alpha1\ttrue\n");

    release.change(json!({"suspend": true})).wait_condition("Suspended", "True");
    let short = t.get("hrr.dev/v1alpha1/HelmRenderedRelease", "web");
    assert_offers(&short, &["resume"]);
    assert_eq!(act("resume", &short, shown).ok(), "hrr.dev/v1alpha2\tfalse\n");
}
