//! CRDs come first, move only forwards, have one owner, and are never deleted.

use super::*;

/// A chart with a CRD in `crds/`.
fn shipping(version: &str, crd: &str, manifests: &[&str]) -> Chart {
    chart(version, manifests).file("crds/widgets.yaml", crd)
}

fn as_deployer(t: &Test) -> Value {
    json!({"serviceAccountName": t.deployer()})
}

fn name(t: &Test) -> String {
    format!("widgets.{}", t.group())
}

fn widgets(t: &Test) -> String {
    format!("{}/v1/Widget", t.group())
}

fn fields_of(crd: &Value) -> Vec<String> {
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"].as_object().unwrap().keys().cloned().collect()
}

fn fields(t: &Test) -> Vec<String> {
    fields_of(&t.get("crd", &name(t)))
}

fn remarks(resource: &Value) -> String {
    resource["status"]["crds"].to_string()
}

#[test]
fn a_crd_is_installed_and_upgraded_before_its_objects_wherever_the_chart_has_it() {
    for path in ["crds/widgets.yaml", "templates/widgets.yaml"] {
        let t = Test::new();
        let app = |version, fields: &[&str], spec| {
            chart(version, &[&widget(&t.group(), "one", spec)])
                .file(path, widget_crd(&t.group(), fields))
        };
        let release = t.install("web", &app("1.0.0", &["a"], "{a: x}"), as_deployer(&t));
        release.wait_ready(1);
        release.upgrade(&app("2.0.0", &["a", "b"], "{a: x, b: z}")).wait_ready(2);
        assert_eq!(t.get(&widgets(&t), "one")["spec"], json!({"a": "x", "b": "z"}), "{path}");
        assert_eq!(release.history(), ["1 superseded", "2 deployed"]);
    }
}

#[test]
fn a_templated_crd_and_others_objects_outlive_the_release_however_it_ends() {
    let t = Test::new();
    let other = t.neighbour();
    let (crd, main) = (widget_crd(&t.group(), &["a"]), config_map("main", ""));
    let app = chart("1.0.0", &[&crd, &main]);
    let release = t.install("web", &app, as_deployer(&t));
    release.wait_ready(1);
    other.apply(parse(&widget(&t.group(), "theirs", "{a: x}")));
    let assert_alive = || {
        assert!(t.get("crd", &name(&t))["metadata"]["deletionTimestamp"].is_null());
        assert!(other.exists(&widgets(&t), "theirs"));
    };
    for helm in Helm::BOTH {
        t.helm_as(helm, "uninstall web").ok();
        release.wait_reason("Uninstalled");
        assert_alive();
        release.reconcile().wait_ready(1);
    }
    release.upgrade(&chart("2.0.0", &[&main])).wait_ready(2);
    assert_alive();
    release.upgrade(&chart("3.0.0", &[&crd, &main])).wait_ready(3);
    release.delete().wait_gone();
    assert!(!t.exists("ConfigMap", "main"));
    assert_alive();
}

#[test]
fn a_large_crd_moves_only_forwards_and_keeps_its_stored_versions() {
    let t = Test::new();
    let crd = |names: &[&str]| {
        let mut crd = parse(&widget_crd(&t.group(), &["a"]));
        let template = crd["spec"]["versions"][0].take();
        let versions = names.iter().map(|name| {
            let mut version = template.clone();
            version["name"] = json!(name);
            version["storage"] = json!(Some(name) == names.last());
            version["schema"]["openAPIV3Schema"]["description"] =
                "word ".repeat(120_000 / names.len()).into();
            version
        });
        crd["spec"]["versions"] = versions.collect();
        crd.to_string()
    };
    let versions = || {
        let crd = t.get("crd", &name(&t));
        items(&crd["spec"]["versions"]).map(|version| version["name"].clone()).collect::<Vec<_>>()
    };
    let first = shipping("1.0.0", &crd(&["v1"]), &[]);
    let release = t.install("web", &first, as_deployer(&t));
    release.wait_ready(1);
    release.upgrade(&shipping("2.0.0", &crd(&["v1", "v2"]), &[])).wait_ready(2);
    assert_eq!(versions(), ["v1", "v2"]);

    assert_mentions(&remarks(&release.upgrade(&first).wait_ready(3)), &["2.0.0", "newer"]);
    release.upgrade(&shipping("3.0.0", &crd(&["v2"]), &[]));
    assert_mentions(&remarks(&release.wait_ready(4)), &["stored as v1"]);
    assert_eq!(versions(), ["v1", "v2"]);
}

#[test]
fn two_releases_that_ship_one_crd_settle_on_one_owner() {
    let t = Test::new();
    let other = t.neighbour();
    let tests = [(&t, "a"), (&other, "b")];
    let resources = tests.map(|(at, field)| {
        let app = shipping("1.0.0", &widget_crd(&t.group(), &[field]), &[]);
        (at, at.resource("web", &app, as_deployer(at)))
    });
    resources.into_iter().for_each(|(at, resource)| drop(at.apply(resource)));
    let releases = tests.map(|(at, _)| at.release("web"));
    releases.iter().for_each(|release| drop(release.wait_ready(1)));
    let remarks = releases.each_ref().map(|release| remarks(&release.reconcile().wait_ready(1)));

    let owner = usize::from(fields(&t) == ["b"]);
    assert_mentions(&remarks[1 - owner], &["belongs to release", &tests[owner].0.ns]);
    assert_eq!(t.get("crd", &name(&t))["metadata"]["generation"], 1);
}

#[test]
fn a_second_writer_of_an_old_crd_ends_in_a_back_off_that_names_it() {
    for replaces in [false, true] {
        let t = Test::new();
        let app = shipping("2.0.0", &widget_crd(&t.group(), &["a", "b"]), &[]);
        let release = t.install("web", &app, as_deployer(&t));
        release.wait_ready(1);
        let old = parse(&widget_crd(&t.group(), &["a"]));
        let path = t.api().path("crd", "", &name(&t)).must() + "?fieldManager=old-sync";
        let message = fight(&release, || {
            if !replaces {
                return t.api().apply("old-sync", "", &old);
            }
            let mut old = old.clone();
            old["metadata"]["resourceVersion"] =
                t.get("crd", &name(&t))["metadata"]["resourceVersion"].take();
            t.api()
                .request("PUT", &path, &[("content-type", "application/json")], Some(&old))?
                .success()
        });
        assert_mentions(&message, &["old-sync", &name(&t)]);
        release.reconcile().wait_ready(1);
        t.wait("crd", &name(&t), |crd| fields_of(crd) == ["a", "b"]);
    }
}

#[test]
fn a_crd_upgraded_by_hand_is_not_taken_back() {
    let t = Test::new();
    let app = shipping("1.0.0", &widget_crd(&t.group(), &["a"]), &[]);
    let release = t.install("web", &app, as_deployer(&t));
    release.wait_ready(1);
    t.apply_yaml(&widget_crd(&t.group(), &["a", "b"]));
    release.wait(|resource| remarks(resource).contains("v1.spec.b"));
    assert_eq!(fields(&t), ["a", "b"]);
}

#[test]
fn a_deleted_crd_comes_back_with_the_releases_objects() {
    let t = Test::new();
    let one = widget(&t.group(), "one", "{a: x}");
    let app = shipping("1.0.0", &widget_crd(&t.group(), &["a"]), &[&one]);
    let release = t.install("web", &app, as_deployer(&t));
    release.wait_ready(1);
    let before = t.uid("crd", &name(&t));
    t.delete("crd", &name(&t));
    t.wait("crd", &name(&t), |crd| crd["metadata"]["uid"] != before);
    t.wait_present(&widgets(&t), "one");
    release.wait_ready(1);
}

#[test]
fn somebody_elses_crd_is_left_alone_unless_ownership_is_taken() {
    let t = Test::new();
    t.apply_yaml(&widget_crd(&t.group(), &["a"]));
    let before = t.wait_established(&name(&t));
    let app = shipping("1.0.0", &widget_crd(&t.group(), &["a", "b"]), &[]);
    let release = t.install("web", &app, as_deployer(&t));
    assert_mentions(&remarks(&release.wait_ready(1)), &["did not create it", "takeOwnership"]);
    assert_eq!(t.get("crd", &name(&t)), before);

    release.change(json!({"takeOwnership": true}));
    t.wait("crd", &name(&t), |crd| fields_of(crd) == ["a", "b"]);
}

#[test]
fn crds_are_skipped_or_only_created_if_the_policy_says_so() {
    let t = Test::new();
    let app = |version, fields: &[&str]| shipping(version, &widget_crd(&t.group(), fields), &[]);
    let release = t.install("web", &app("1.0.0", &["a"]), json!({"crds": "Skip"}));
    release.wait_ready(1);
    assert!(!t.exists("crd", &name(&t)));

    release.change(json!({"crds": "CreateOnly", "serviceAccountName": t.deployer()}));
    t.wait_present("crd", &name(&t));
    release.upgrade(&app("2.0.0", &["a", "b"]));
    release.wait(|resource| remarks(resource).contains("CreateOnly"));
    assert_eq!(fields(&t), ["a"]);
}

#[test]
fn a_crd_that_the_server_will_not_serve_is_reported() {
    let t = Test::new();
    t.apply_yaml(&widget_crd(&t.group(), &[]));
    t.wait_established(&name(&t));
    let clashing = widget_crd(&t.group(), &[])
        .replace("widgets", "gadgets")
        .replacen("name: v1", "name: v2", 1);
    let release = t.install("web", &shipping("1.0.0", &clashing, &[]), as_deployer(&t));
    assert_mentions(&release.wait_reason("CRDFailed"), &["gadgets", "already in use"]);
    assert!(release.history().is_empty());
}

fn corpus_crd(chart: &str, file: &str) -> Value {
    let archive = corpus_file(&format!("charts/{chart}.tgz"));
    let chart = hrr_render::Chart::from_archive(&archive).unwrap();
    let text = str::from_utf8(chart.file(&format!("crds/{file}.yaml")).unwrap()).unwrap();
    hrr_render::parse_objects(text).unwrap().remove(0)
}

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn a_public_charts_crds_are_upgraded_settle_and_back_off_from_an_old_writer() {
    let t = Test::private();
    let [old, new] =
        ["0.21.2", "0.22.2"].map(|version| format!("altinity-clickhouse-operator-{version}"));
    let name = "clickhouseinstallations.clickhouse.altinity.com";
    let generation = || t.get("crd", name)["metadata"]["generation"].take();
    let release = t.install("clickhouse", &corpus_chart(&old), as_deployer(&t));
    release.wait_ready(1);
    release.upgrade(&corpus_chart(&new)).wait_ready(2);
    let writes = written(&t, &["customresourcedefinitions"]);
    release.reconcile().wait_ready(2);
    assert_eq!((generation(), written(&t, &["customresourcedefinitions"])), (json!(2), writes));

    let old = corpus_crd(&old, &format!("CustomResourceDefinition-{name}"));
    assert_mentions(&fight(&release, || t.api().apply("old-sync", "", &old)), &["old-sync", name]);
}

#[test]
fn a_release_goes_on_once_a_crd_that_it_leaves_alone_serves_its_kind() {
    let t = Test::new();
    let (group, spec) = (t.group(), as_deployer(&t));
    let crd = widget_crd(&group, &["a"]);
    t.apply_yaml(&crd.replace("served: true", "served: false"));
    let chart = chart("1.0.0", &[&widget(&group, "w", "{a: x}")]).file("crds/widget.yaml", &crd);
    let release = t.install("app", &chart, spec);
    release.wait_reason("UnknownKind");

    t.apply_yaml(&crd);
    release.wait_ready(1);
}

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn the_public_chart_of_the_openshift_console_leaves_the_platforms_crd_alone() {
    let t = Test::new();
    let (chart, name) = ("openshift-console-0.3.0", "oauths.config.openshift.io");
    let mut platforms = corpus_crd(chart, name);
    platforms["spec"]["names"]["shortNames"] = json!(["oauthconfig"]);
    t.api().apply("cluster-version-operator", "", &platforms).must();
    let before = t.wait_established(name);
    let bridge = json!({
        "BRIDGE_BASE_ADDRESS": "https://console.example.com",
        "BRIDGE_USER_AUTH_OIDC_CLIENT_ID": "console",
        "BRIDGE_USER_AUTH_OIDC_ISSUER_URL": "https://login.example.com",
    });
    let mut spec = as_deployer(&t);
    spec["valuesObject"] =
        json!({"oidcIdentityProvider": "login", "bridgeEnvironmentVariables": bridge});
    let release = t.install("console", &corpus_chart(chart), spec);
    assert_mentions(&remarks(&release.wait_revision(1)), &[name, "did not create it"]);
    release.delete().wait_gone();
    assert_eq!(t.get("crd", name), before);
}
