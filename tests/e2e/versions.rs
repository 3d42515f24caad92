//! The two API versions, through the API server and the webhook.
//!
//! Resources here are suspended: only what is stored matters.

use crate::support::*;

const V1: &str = "hrr.dev/v1alpha1";
const V2: &str = "hrr.dev/v1alpha2";

fn resource(version: &str, name: &str, mut spec: Value) -> Value {
    spec["suspend"] = true.into();
    json!({"apiVersion": version, "kind": hrr_crd::KIND, "metadata": {"name": name}, "spec": spec})
}

fn collection(t: &Test, version: &str) -> String {
    format!("/apis/{version}/namespaces/{}/helmrenderedreleases", t.ns)
}

fn read(t: &Test, version: &str, name: &str) -> Value {
    let path = format!("{}/{name}", collection(t, version));
    t.api().request("GET", &path, &[], None).must().success().must()
}

fn apply(t: &Test, manager: &str, object: &Value) -> anyhow::Result<Value> {
    let collection = collection(t, object["apiVersion"].as_str().unwrap());
    let name = object["metadata"]["name"].as_str().unwrap();
    let path = format!("{collection}/{name}?fieldManager={manager}&force=true");
    let headers = [("content-type", "application/apply-patch+yaml")];
    t.api().request("PATCH", &path, &headers, Some(object))?.success()
}

/// Gives the resource a field manager in this version, which makes every later apply convert it.
fn label(t: &Test, version: &str, name: &str) {
    let path = format!("{}/{name}", collection(t, version));
    let labels = json!({"metadata": {"labels": {version.replace('/', "."): "a"}}});
    t.api().patch(&path, &labels).must().success().must();
}

/// The test's repository as an HTTP and as an OCI address.
fn addresses(t: &Test) -> (String, String) {
    let url = t.repository.url();
    (url.clone(), url.replace("http:", "oci:"))
}

#[test]
fn each_version_reads_back_as_written_from_any_kind_of_source_to_any_other() {
    let t = Test::new();
    let (http, oci) = addresses(&t);
    let digest = format!("sha256:{}", "0".repeat(64));
    let flat = [
        json!({"repoURL": format!("{http}/"), "chart": "c", "targetRevision": "1.x", "skipCrds": false}),
        json!({"repoURL": format!("{http}/g.git"), "path": ".", "values": "# why\r\na:   ~ # null\n\n"}),
        json!({"repoURL": oci, "chart": "c", "targetRevision": "", "skipCrds": true, "apiVersions": []}),
        json!({"repoURL": format!("{oci}/c"), "kubeVersion": "1.30.11+IKS"}),
    ];
    let nested = [
        json!({"source": {"oci": {"url": oci, "digest": digest}}}),
        json!({"source": {"oci": {"url": oci, "version": "2"}}}),
        json!({"source": {"repository": {"url": http, "chart": "c"}, "interval": "90s"}, "crds": "CreateOnly"}),
        json!({"source": {"git": {"url": format!("{http}/a.git")}, "secretRef": {"name": "s"}}}),
        json!({"source": {"git": {"url": format!("{http}/b.git"), "path": "p"}}, "valuesObject": {"a": null}}),
        json!({"source": {"oci": {"url": oci, "version": "1", "digest": digest, "plainHTTP": true}}}),
    ];
    for (version, other, specs) in [(V1, V2, &flat[..]), (V2, V1, &nested[..])] {
        let name = &version[8..];
        apply(&t, "git", &resource(version, name, specs[0].clone())).must();
        label(&t, other, name);
        let mut last = &specs[0];
        for from in specs {
            for spec in specs.iter().filter(|to| *to != from).flat_map(|to| [from, to]) {
                let written = resource(version, name, spec.clone());
                apply(&t, "git", &written).with_context(|| format!("{last} to {spec}")).must();
                assert_eq!(read(&t, version, name)["spec"], written["spec"], "after {last}");
                last = spec;
            }
        }
    }
}

#[test]
fn every_kind_of_edit_through_v1alpha1_keeps_what_only_v1alpha2_can_say() {
    let t = Test::new();
    let (url, _) = addresses(&t);
    let values: Value = (0..5000).map(|n| (format!("key{n}"), json!("x".repeat(90)))).collect();
    let mut stored = resource(
        V2,
        "a",
        json!({
            "source": {"repository": {"url": url, "chart": "c"}, "secretRef": {"name": "s"}},
            "valuesObject": {"big": values, "null": null, "int": 9007199254740993_i64, "json": "{\"a\": 1}"},
            "valuesFrom": [{"kind": "Secret", "name": "v", "optional": true}],
            "drift": {"ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]},
            "crds": "CreateOnly",
        }),
    );
    apply(&t, "first", &stored).must();

    let flat = |version| {
        let spec = json!({"repoURL": url, "chart": "c", "targetRevision": version});
        t.file("a.json", resource(V1, "a", spec).to_string())
    };
    let mut assert_only_version_is = |version: &str| {
        stored["spec"]["source"]["repository"]["version"] = version.into();
        assert!(read(&t, V2, "a")["spec"] == stored["spec"], "edit {version} changed more");
    };
    let kind = "helmrenderedreleases.v1alpha1.hrr.dev";

    t.kubectl(&format!("apply --server-side -f {}", flat("1"))).ok();
    assert_only_version_is("1");
    t.kubectl(&format!("apply --server-side -f {}", flat("2"))).ok();
    assert_only_version_is("2");
    t.kubectl(&format!("apply -f {}", flat("3"))).ok();
    assert_only_version_is("3");
    t.kubectl(&format!(r#"patch {kind} a --type=merge -p {{"spec":{{"targetRevision":"4"}}}}"#))
        .ok();
    assert_only_version_is("4");
    let mut edit = t.command(&t.cluster().programs().kubectl, &format!("edit {kind} a"));
    let editor = r#"sed -i.bak -e 's/targetRevision: "4"/targetRevision: "5"/'"#;
    Ran::of(edit.env("KUBE_EDITOR", editor).env("SHELL", "/bin/sh")).ok();
    assert_only_version_is("5");
    eventually(|| {
        let mut whole = read(&t, V1, "a");
        whole["spec"]["targetRevision"] = "6".into();
        t.api()
            .request(
                "PUT",
                &format!("{}/a", collection(&t, V1)),
                &[("content-type", "application/json")],
                Some(&whole),
            )?
            .success()
    });
    assert_only_version_is("6");
}

#[test]
fn mistakes_are_refused_with_what_to_change() {
    let t = Test::new();
    let (url, oci) = addresses(&t);
    let nested = json!({"source": {"repository": {"url": url, "chart": "c"}}});
    let flat = json!({"repoURL": url, "chart": "c"});
    let refusal = |version, name: &str, edit: &Value| {
        let mut spec = if version == V1 { flat.clone() } else { nested.clone() };
        json_patch::merge(&mut spec, edit);
        let result = apply(&t, "test", &resource(version, name, spec));
        format!("{:#}", result.err().unwrap_or_else(|| panic!("{edit} was accepted")))
    };
    let source = |source: Value| json!({"source": source});
    let with_password = url.replace("//", "//me:secret@");
    let cases = [
        (
            V2,
            source(json!({"repository": null, "interval": "1m"})),
            "exactly one of repository, oci and git",
        ),
        (V2, source(json!({"git": {"url": url}})), "exactly one of repository, oci and git"),
        (V2, source(json!({"repository": {"url": oci}})), "use source.oci"),
        (V2, source(json!({"repository": {"url": with_password}})), "take the credentials out"),
        (
            V2,
            source(json!({"repository": {"chart": null}})),
            "spec.source.repository.chart: Required",
        ),
        (
            V2,
            source(json!({"repository": null, "oci": {"url": oci, "digest": "a"}})),
            "64 lower-case",
        ),
        (V2, source(json!({"interval": "0s"})), "a duration of 1s or more"),
        (V2, json!({"timeout": "1d"}), "such as 90s or 1h30m"),
        (V2, json!({"crds": "Replace"}), "CreateOnly"),
        (V2, json!({"releaseName": "My_App"}), "lower-case letters"),
        (V2, json!({"maxHistory": -1}), "greater than or equal to 0"),
        (V2, json!({"kubeVersion": "latest"}), "such as 1.30.11"),
        (V2, json!({"drift": {"ignore": [{"paths": ["spec.replicas"]}]}}), "JSON pointer"),
        (V2, json!({"valueObject": {}}), "field not declared in schema"),
        (V1, json!({"chart": null}), "set chart for a chart repository, or path for Git"),
        (V1, json!({"path": "p"}), "not both"),
        (V1, json!({"repoURL": oci, "chart": null, "path": "."}), "path is for Git"),
        (V1, json!({"repoURL": "charts"}), "https://, http:// or oci://"),
        (V1, json!({"serviceAccountName": "a:b"}), "lower-case letters"),
        (V1, json!({"extended": {"timeout": "soon"}}), "such as 90s or 1h30m"),
        (V1, json!({"extended": {"rawSource": {"git": 1}}}), "use v1alpha2 to set the source"),
        (V1, json!({"extended": {"releaseName": "b"}}), "field not declared in schema"),
    ];
    for (version, edit, advice) in cases {
        assert_mentions(&refusal(version, "a", &edit), &[advice]);
    }

    apply(&t, "test", &resource(V2, "a", nested.clone())).must();
    for version in [V1, V2] {
        assert_mentions(&refusal(version, &"a".repeat(54), &json!({})), &["set spec.releaseName"]);
        assert_mentions(&refusal(version, "a", &json!({"releaseName": "b"})), &["cannot change"]);
        assert_mentions(
            &refusal(version, "a", &json!({"targetNamespace": "b"})),
            &["cannot be added"],
        );
    }
    // Spelling out the default is no change.
    t.release("a").change(json!({"releaseName": "a"}));
}

#[test]
fn very_deep_values_break_neither_a_list_nor_another_release() {
    let t = Test::new();
    let values = format!("{}1{}", r#"{"a":"#.repeat(1000), "}".repeat(1000));
    let deep = t.resource("deep", &chart("1.0.0", &[]), json!({"valuesObject": "VALUES"}));
    let file = t.file("deep.json", deep.to_string().replace(r#""VALUES""#, &values));
    t.kubectl(&format!("apply --server-side -f {file}")).ok();

    t.install("plain", &chart("1.0.0", &[&config_map("plain", "a")]), json!({})).wait_ready(1);
    eventually(|| {
        let table = t.kubectl("get helmrenderedreleases.v1alpha1.hrr.dev").ok();
        ensure!(table.contains("plain") && table.contains("spec.valuesObject"), "{table}");
        Ok(())
    });
    t.kubectl("delete hrr deep").ok();
}

#[test]
fn a_v1alpha1_resource_is_deployed_and_shown_in_the_table() {
    let t = Test::new();
    t.repository.add(&chart("1.2.3", &[&config_map("a", "{{ .Values.text }}")])).must();
    let spec =
        json!({"repoURL": t.repository.url(), "chart": "app", "values": "text: hello # why"});
    let mut flat = resource(V1, "a", spec);
    flat["spec"]["suspend"] = false.into();
    t.kubectl(&format!("apply -f {}", t.file("a.json", flat.to_string()))).ok();
    t.release("a").wait_ready(1);
    assert_eq!(t.value("a"), "hello");

    let table = t.kubectl("get hrr").ok();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "CHART", "VERSION", "REVISION", "READY", "MESSAGE", "AGE"]);
    assert_eq!(rows[1][..5], ["a", "app", "1.2.3", "1", "True"]);
}

#[test]
fn empty_null_and_removed_fields_are_not_taken_for_lost_ones() {
    let t = Test::new();
    let app = chart("1.0.0", &[&config_map("a", "a")]);
    let full = json!({"drift": {"mode": "Report"}, "valuesObject": {"a": {"b": 1}}, "values": "a: {}", "timeout": "1m"});
    let release = t.install("a", &app, full);
    let assert_ready = || drop(release.reconcile().wait_condition("Ready", "True"));
    label(&t, V1, "a");
    release.change(json!({"timeout": null, "drift": null}));
    assert_ready();

    let mut edited =
        t.resource("a", &app, json!({"drift": {}, "valuesObject": {}, "valuesFrom": []}));
    apply(&t, "test", &edited).must();
    assert_ready();
    // What `values:` with nothing after it gives.
    edited["spec"]["values"] = Value::Null;
    edited["spec"]["source"]["secretRef"] = Value::Null;
    let refusal = apply(&t, "test", &edited).unwrap_err().to_string();
    assert_mentions(&refusal, &["spec.values in body must be of type string"]);
    t.kubectl(&format!("apply -f {}", t.file("a.json", edited.to_string()))).ok();
    assert_ready();
}
