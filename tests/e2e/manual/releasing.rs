//! The pages on writing a resource.

use hrr_testbed::{GitServer, Registry, RegistryAuth};

use super::*;

pub fn the_first_release_is_as_shown(t: &Test, reader: &mut Reader<'_>) {
    t.repository.add(&hello()).must();
    reader.shell("kubectl config set-context --current --namespace team-a").ok();
    let resource = reader.yaml("apiVersion");
    reader.apply(&resource);
    t.release("hello").wait_ready(1);
    assert_eq!(t.get("Deployment", "hello")["status"]["readyReplicas"], 2);
    reader.follow(&["kubectl get hrr", "helm list"]);

    // The test of that page runs it.
    let install = reader.take("helm install");
    assert!(page::examples(&project_file("docs/install.md")).contains(&install));
}

pub fn both_api_versions_say_the_same(t: &Test, reader: &mut Reader<'_>) {
    t.repository.add(&console()).must();
    for version in ["v1alpha2", "v1alpha1"] {
        let resource = reader.yaml(&format!("apiVersion: hrr.dev/{version}"));
        reader.apply(&resource);
        t.release("console").wait_ready(1);
        assert_eq!(deployed_values(t), json!({"replicaCount": 2}));
        t.release("console").delete().wait_gone();
    }

    // The server publishes a CRD's schema in its own time.
    let explain = reader.take("kubectl explain").text;
    eventually(|| {
        let ran = reader.shell(&explain);
        ensure!(ran.stdout.contains("Where the chart comes from"), "{ran:?}");
        Ok(())
    });
}

pub fn values_come_from_all_four_places(t: &Test, reader: &mut Reader<'_>) {
    let chart = console()
        .values("resources: {limits: {cpu: 1, memory: 1Gi}}")
        .file("values-prod.yaml", "{tier: prod, region: weaker}");
    t.store("ConfigMap", "console", json!({"values.yaml": "{region: north, replicaCount: 9}"}));
    t.store("Secret", "db", json!({"password": "a,b: c"}));
    t.install("console", &chart, reader.yaml("spec")["spec"].take()).wait_ready(1);
    let expected = json!({
        "tier": "prod", "region": "north", "db": {"password": "a,b: c"},
        "resources": {"limits": {"memory": "1Gi"}}, "replicaCount": 2,
    });
    assert_eq!(deployed_values(t), expected);
}

pub fn ignored_drift_stays(t: &Test, reader: &mut Reader<'_>) {
    let web = deployment("web", "web").replacen("spec:\n", "spec:\n  paused: false\n", 1);
    let chart = chart("1.0.0", &[&web, &config_map("scratch", "x")]);
    t.install("app", &chart, reader.yaml("drift")).wait_ready(1);

    t.delete("ConfigMap", "scratch");
    t.patch("Deployment", "web", json!({"spec": {"paused": true, "replicas": 2}}));
    t.wait("Deployment", "web", |web| web["spec"]["replicas"] == 1);
    t.release("app").reconcile();
    assert_eq!(t.get("Deployment", "web")["spec"]["paused"], true);
    assert!(!t.exists("ConfigMap", "scratch"));
}

pub fn each_kind_of_source_deploys(t: &Test, reader: &mut Reader<'_>) {
    let spec = source(reader, "repository");
    let release = installed(t, reader, spec);

    let registry = Registry::start(RegistryAuth::Open).must();
    let digest = registry.push(&console().values("from: oci")).must();
    reader.means("registry.example.com", &registry.host());
    let mut spec = source(reader, "oci");
    spec["source"]["oci"]["plainHTTP"] = json!(true);
    reader.apply(&resource(t, spec));
    assert_eq!(release.wait_ready(2)["status"]["chart"]["digest"], digest);

    let git = GitServer::start().must();
    git.write("charts/console/Chart.yaml", "{apiVersion: v2, name: console, version: 1.3.0}")
        .must();
    let commit = git.commit().must();
    git.require_password("reader", "the-token");
    reader.write("token.txt", "the-token\n");
    reader.run("kubectl create secret").ok();
    reader.means("https://git.example.com/platform.git", &git.url());
    let spec = source(reader, "git");
    reader.apply(&resource(t, spec));
    assert_eq!(release.wait_ready(3)["status"]["chart"]["digest"], commit);
}

/// The page's source of this kind, as a patch that replaces the chart repository.
fn source(reader: &mut Reader<'_>, kind: &str) -> Value {
    let mut spec = reader.yaml(&format!("source:\n  {kind}"));
    spec["source"].as_object_mut().unwrap().entry("repository").or_insert(Value::Null);
    spec
}

pub fn the_cluster_account_deploys_elsewhere(t: &Test, reader: &mut Reader<'_>) {
    t.repository.add(&console().file("crds/a.yaml", widget_crd(&t.group(), &["size"]))).must();
    reader.run("kubectl apply").ok();
    let resource = reader.yaml("apiVersion");
    reader.apply(&resource);
    reader.shell("kubectl wait hrr console -n platform --for condition=Ready --timeout 2m").ok();
    assert!(t.exists("Deployment", "web") && t.exists("crd", &format!("widgets.{}", t.group())));
}

/// `argocd::optin` has Argo CD itself sync them.
pub fn the_files_for_argo_cd_apply(t: &Test, reader: &mut Reader<'_>) {
    reader.means("-n argocd", &format!("-n {}", t.ns));
    t.store("ConfigMap", "argocd-cm", json!({"kept": "yes"}));
    reader.run("kubectl patch configmap").ok();
    assert_eq!(t.get("ConfigMap", "argocd-cm")["data"].as_object().unwrap().len(), 3);

    t.repository.add(&hello()).must();
    reader.write("release.yaml", reader.localize(&project_file("deploy/argocd/release.yaml")));
    reader.shell("kubectl apply -n team-a -f deploy/examples/deployer.yaml -f release.yaml").ok();
    t.release("hello").wait_ready(1);
    assert_mentions(&t.get("ConfigMap", "hello").to_string(), &["Hello from Git"]);

    // What hrr adds once Argo CD tracks the resource by label.
    t.patch("hrr", "hello", json!({"metadata": {"labels": {"app.kubernetes.io/instance": "a"}}}));
    t.release("hello").change(json!({"values": "greeting: Hi"})).wait_ready(2);
    let annotations = t.get("ConfigMap", "hello")["metadata"]["annotations"].take();
    for (key, value) in reader.yaml("argocd.argoproj.io").as_object().unwrap() {
        assert_eq!(annotations[key], *value);
    }
}
