//! Each kind of source through the operator. The source crate's own tests hold the details of each.

use hrr_testbed::{Answer, GitServer, Registry, RegistryAuth, Site};

use crate::support::*;

fn versioned(version: &str) -> Chart {
    chart(version, &[&config_map("seen", "{{ .Chart.Version }} {{ .Values.from }}")])
        .values("from: chart")
}

fn from<'a>(t: &'a Test, mut spec: Value) -> Release<'a> {
    spec["source"]["repository"] = Value::Null;
    t.install("app", &versioned("0.0.0"), spec)
}

#[test]
fn a_range_is_looked_up_again_on_its_interval() {
    let t = Test::new();
    let spec = json!({"source": {"repository": {"version": "1.x"}, "interval": "1s"}});
    let app = t.install("app", &versioned("1.0.0"), spec);
    let first = app.wait_ready(1)["status"]["chart"].clone();

    t.repository.add(&versioned("2.0.0")).must();
    t.repository.add(&versioned("1.1.0")).must();

    let second = app.wait_ready(2)["status"]["chart"].clone();
    assert_eq!(t.value("seen"), "1.1.0 chart");
    assert!(
        second["digest"].as_str().unwrap().starts_with("sha256:")
            && second["digest"] != first["digest"]
    );
    app.delete().wait_gone();
}

#[test]
fn a_deployed_release_outlasts_its_source_even_across_a_restart() {
    let t = Test::private();
    let app = t.install("app", &versioned("1.0.0"), json!({}));
    app.wait_ready(1);

    t.repository.take_down();
    t.restart_operator();

    app.wait_condition("SourceAvailable", "False");
    t.delete("ConfigMap", "seen");
    t.wait_present("ConfigMap", "seen");
    app.change(json!({"timeout": "4m"})).wait_ready(1);
    app.change(json!({"values": "from: spec"})).wait_reason("SourceFailed");
    app.delete().wait_gone();
    assert!(!t.exists("ConfigMap", "seen") && app.history().is_empty());
}

#[test]
fn a_crd_is_repaired_from_the_cache_while_the_source_is_down() {
    let t = Test::new();
    let chart = versioned("1.0.0").file("crds/widget.yaml", widget_crd(&t.group(), &["size"]));
    let app = t.install(
        "app",
        &chart,
        json!({"serviceAccountName": t.deployer(), "source": {"interval": "1s"}}),
    );
    app.wait_ready(1);
    t.repository.take_down();
    app.wait_condition("SourceAvailable", "False");

    let name = format!("widgets.{}", t.group());
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size";
    t.patch("crd", &name, json!([{"op": "remove", "path": field}]));

    t.wait("crd", &name, |crd| crd.pointer(field).is_some());
    app.delete().wait_gone();
}

#[test]
fn a_source_that_never_answers_holds_up_nothing_else() {
    let t = Test::new();
    let (unblock, blocked) = std::sync::mpsc::channel::<()>();
    let blocked = std::sync::Mutex::new(blocked);
    let silent =
        Site::start(move |_| Ok(blocked.lock().unwrap().recv().map(|()| Answer::status(500))?))
            .must();
    let waiting: Vec<_> = (0..12)
        .map(|index| {
            let spec =
                json!({"source": {"repository": {"url": format!("{}/{index}", silent.url())}}});
            t.install(&format!("slow-{index}"), &versioned("1.0.0"), spec)
        })
        .collect();
    eventually(|| silent.requests().first().map(drop).context("no request yet"));

    t.install("app", &versioned("1.0.0"), json!({})).wait_ready(1);

    for slow in waiting {
        assert_ne!(condition(&slow.get(), "Ready")["reason"], "SourceFailed");
        slow.delete();
    }
    drop(unblock);
}

#[test]
#[ignore = "needs docker-registry"]
fn a_private_registry_serves_only_holders_of_its_rotating_credentials() {
    let (t, stranger) = (Test::new(), Test::new());
    let registry = Registry::start(RegistryAuth::Token).must();
    let digest = registry.push(&versioned("1.4.0+b7")).must();
    let log_in = |password| {
        t.store("Secret", "login", json!({"username": Registry::USERNAME, "password": password}))
    };
    let oci = json!({"url": registry.url("app"), "version": "1.4.0+b7", "plainHTTP": true});
    log_in(Registry::PASSWORD);

    let app = from(&t, json!({"source": {"oci": oci, "secretRef": {"name": "login"}}}));
    assert_eq!(app.wait_ready(1)["status"]["chart"]["digest"], digest);
    assert_eq!(t.value("seen"), "1.4.0+b7 chart");

    let pinned = json!({"url": registry.url("app"), "digest": digest, "plainHTTP": true});
    from(&stranger, json!({"source": {"oci": pinned}})).wait_reason("SourceFailed");

    registry.push(&versioned("1.5.0+b8")).must();
    registry.rotate_password("second-password");
    log_in("second-password");
    app.change(json!({"source": {"oci": {"version": "^1.5"}}})).wait_ready(2);
    assert_eq!(t.value("seen"), "1.5.0+b8 chart");
    assert!(!t.operator_log().contains("-password"));
}

#[test]
#[ignore = "needs git"]
fn a_branch_is_followed_and_a_commit_that_leaves_the_chart_alone_is_no_upgrade() {
    let t = Test::new();
    let git = GitServer::start().must();
    git.write("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0").must();
    git.write(
        "app/templates/seen.yaml",
        config_map("seen", "{{ .Values.from }} {{ randAlpha 9 }}"),
    )
    .must();
    git.write("prod.yaml", "from: first").must();
    git.commit().must();
    let source =
        json!({"git": {"url": git.url(), "revision": "main", "path": "app"}, "interval": "1s"});
    let app = from(&t, json!({"source": source, "valueFiles": ["../prod.yaml"]}));
    app.wait_ready(1);
    let first = t.value("seen");

    git.write("README.md", "unrelated").must();
    let commit = git.commit().must();
    assert_eq!(app.wait(|app| app["status"]["chart"]["digest"] == commit)["status"]["revision"], 1);
    assert_eq!(t.value("seen"), first);

    git.write("prod.yaml", "from: second").must();
    git.commit().must();
    app.wait_ready(2);
    assert_mentions(&t.value("seen").to_string(), &["second"]);
    app.delete().wait_gone();
}
