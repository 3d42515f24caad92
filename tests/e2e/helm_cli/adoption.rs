//! Whose a release is, and whose its objects are.

use super::*;

#[test]
fn a_release_that_helm_installed_is_adopted_in_place_and_dropped_fields_then_go() {
    for helm in Helm::BOTH {
        let t = Test::new();
        t.helm_as(helm, &format!("install web {}", t.chart_file(&workload()))).ok();
        let before = running(&t);

        let release = t.install("web", &workload(), json!({}));
        release.wait_ready(2);

        assert_eq!(running(&t), before);
        assert!(!t.exists("ConfigMap", "upgraded"));
        assert_eq!(release.history(), ["1 superseded", "2 deployed"]);
        assert_dropped_fields_go(&t, &release, 3);
    }
}

#[test]
fn adoption_with_other_values_is_an_upgrade_that_prunes() {
    let t = Test::new();
    t.helm3(&format!("install web {} --set value=mine", t.chart_file(&app()))).ok();

    t.install("web", &app(), json!({})).wait_ready(2);

    assert_eq!(objects(&t), ["web", "web-one"]);
    assert_eq!(t.value("web"), "one");
}

#[test]
fn a_release_of_another_chart_is_taken_only_with_take_ownership() {
    let t = Test::new();
    let other = Chart::new("other", "1.0.0").template("0.yaml", config_map("theirs", "data"));
    t.helm(&format!("install web {}", t.chart_file(&other))).ok();

    let release = t.install("web", &app(), json!({}));
    assert_mentions(&release.wait_reason("Conflict"), &["other", "takeOwnership"]);
    release.delete().wait_gone();
    assert_eq!((release_writes(&t), objects(&t)), (0, vec!["theirs".to_owned()]));

    t.install("web", &app(), json!({"takeOwnership": true})).wait_ready(2);
    assert_eq!(objects(&t), ["web", "web-one"]);
}

#[test]
fn an_object_of_no_release_or_another_is_taken_only_with_take_ownership() {
    let t = Test::new();
    t.apply_yaml(&config_map("web", "by hand"));
    let release = t.install("web", &app(), json!({}));
    assert_mentions(&release.wait_reason("Conflict"), &["web", "no Helm release"]);
    assert_eq!(release_writes(&t), 0);
    release.change(json!({"takeOwnership": true})).wait_ready(1);
    assert_eq!(t.value("web"), "one");

    let second = t.neighbour();
    let deployer = json!({"targetNamespace": t.ns, "serviceAccountName": second.deployer()});
    let rival = second.install("rival", &chart("1.0.0", &[&config_map("web", "theirs")]), deployer);
    assert_mentions(&rival.wait_reason("Conflict"), &[&format!("release {}/web", t.ns)]);
    assert_eq!(t.value("web"), "one");
}

#[test]
fn a_prune_or_uninstall_spares_what_another_release_has_taken() {
    let t = Test::new();
    let release = t.install("web", &app(), json!({}));
    release.wait_ready(1);
    let take = |name: &str| {
        let annotations = json!({"meta.helm.sh/release-name": "heir"});
        t.patch("ConfigMap", name, json!({"metadata": {"annotations": annotations}}));
    };

    take("web-one");
    release.change(json!({"values": "value: two"})).wait_ready(2);
    take("web-two");
    release.delete().wait_gone();

    assert_eq!(objects(&t), ["web-one", "web-two"]);
}

#[test]
fn of_two_resources_that_name_one_release_the_first_keeps_it() {
    let t = Test::new();
    let first = t.install("web", &app(), json!({}));
    first.wait_ready(1);
    let spec = json!({"releaseName": "web", "values": "value: two", "takeOwnership": true});
    let second = t.install("second", &app(), spec);
    assert_mentions(&second.wait_reason("Conflict"), &[&format!("{}/web", t.ns)]);

    // Even while no record says whose it is.
    t.delete("Secret", "sh.helm.release.v1.web.v1");
    first.wait_history(&["1 deployed"]);
    first.wait_ready(1);
    second.wait_reason("Conflict");

    second.delete().wait_gone();
    assert_eq!(objects(&t), ["web", "web-one"]);
    assert_eq!(first.history(), ["1 deployed"]);
}

#[test]
fn of_resources_that_reach_for_one_release_at_once_exactly_one_gets_it() {
    let t = Test::new();
    let orphaned = t.install("web", &app(), json!({"deletionPolicy": "Orphan"}));
    orphaned.wait_ready(1);
    orphaned.delete().wait_gone();

    for name in ["web", "new"] {
        let resource = |n| t.resource(&format!("{name}-{n}"), &app(), json!({"releaseName": name}));
        let rivals = [0, 1, 2].map(resource).map(|resource| t.apply(resource));
        eventually(|| {
            let mut reasons = rivals.each_ref().map(|rival| {
                let now = t.get("hrr", rival["metadata"]["name"].as_str().unwrap());
                condition(&now, "Ready")["reason"].as_str().unwrap_or_default().to_owned()
            });
            reasons.sort();
            ensure!(reasons == ["Conflict", "Conflict", "Deployed"], "{reasons:?}");
            Ok(())
        });
    }
    assert_eq!(t.release("web").history(), ["1 superseded", "2 deployed"]);
    assert_eq!(t.release("new").history(), ["1 deployed"]);
}

#[test]
fn a_block_of_text_at_the_end_of_a_document_has_the_line_feeds_that_helm_gives_it() {
    let block = |name: &str, style: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: {style}\n    text"
        )
    };
    let hook = hook(&block("hook", "|"), "pre-install");
    let file = format!("{}\n---\n{hook}\n---\n{}\n\n", block("first", "|"), block("kept", "|+"));
    let chart = chart("1.0.0", &[&file, &block("unended", "|")]);
    let (helm, t) = (Test::new(), Test::new());
    helm.helm(&format!("install web {}", helm.chart_file(&chart))).ok();

    t.install("web", &chart, json!({})).wait_ready(1);

    for name in ["first", "hook", "kept", "unended"] {
        assert_eq!(t.value(name), helm.value(name), "{name}");
    }
}
