//! charts/hrr, installed with Helm on a real node.

use std::path::PathBuf;
use std::process::Command;
use std::thread;

use super::node::{ADDRESS, Node, busybox, is_isolated};
use crate::support::*;

const SHORT: &str = "hrr.dev/v1alpha1/HelmRenderedRelease";

/// What deploy/Dockerfile puts in the image, but with the binary under test and the libraries that it links to.
fn add_operator_image(node: &Node, name: &str) {
    let linked = Ran::of(Command::new("ldd").arg(HRR)).ok();
    let libraries = linked.split_whitespace().filter(|word| word.starts_with('/'));
    let as_on_the_host = libraries.chain(["/etc/ssl/certs/ca-certificates.crt"]);
    let mut files: Vec<_> = as_on_the_host.map(|path| (path, PathBuf::from(path))).collect();
    files.push(("usr/local/bin/hrr", HRR.into()));
    let config =
        json!({"Entrypoint": ["hrr"], "Env": ["PATH=/usr/local/bin"], "User": "65532:65532"});
    node.add_image(name, &files, config);
}

/// Serves the example chart where pods can reach it, and returns the repository's URL.
fn serve_chart(node: &mut Node) -> String {
    node.write("charts/hello-0.1.0.tgz", hello().archive().must());
    let helm = node.t.cluster().programs().helm.to_string_lossy().into_owned();
    node.run(&helm, "repo index charts").ok();
    node.spawn("busybox", &format!("httpd -f -p {ADDRESS}:8879 -h charts"));
    format!("http://{ADDRESS}:8879")
}

/// Waits until the release's Service answers with this text.
#[track_caller]
fn wait_page(node: &Node, text: &str) {
    let service = node.t.get("Service", "web");
    let url = format!("http://{}/", service["spec"]["clusterIP"].as_str().unwrap());
    eventually(|| {
        let page = node.run("timeout", &format!("5 busybox wget -qO- {url}"));
        ensure!(page.stdout.contains(text), "{page:?}");
        Ok(())
    });
}

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn the_chart_installs_an_operator_that_deploys_real_pods_and_rolls_without_a_failed_conversion() {
    if !is_isolated() {
        return;
    }
    let mut node = Node::start();
    add_operator_image(&node, "localhost/hrr:test");
    node.add_image(
        "localhost/busybox:test",
        &[("bin/httpd", busybox())],
        json!({"Env": ["PATH=/bin"]}),
    );
    let repository = serve_chart(&mut node);
    let (t, system) = (&node.t, node.t.neighbour());

    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    system.patch("Namespace", &system.ns, json!({"metadata": {"labels": restricted}}));
    let chart = system.chart_file(&Chart::from_folder(&project_path("charts/hrr")).must());
    system.helm(&format!("install hrr {chart} --set image.repository=localhost/hrr,image.tag=test --wait --timeout 3m")).ok();
    let crd = t.get("crd", "helmrenderedreleases.hrr.dev");
    assert_eq!(crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["name"], "hrr");

    let values = |greeting: &str| {
        format!("greeting: {greeting}\nimage: {{repository: localhost/busybox, tag: test}}")
    };
    let spec = json!({"repoURL": repository, "chart": "hello", "targetRevision": "0.1.0", "values": values("First")});
    let resource = json!({"apiVersion": "hrr.dev/v1alpha1", "kind": hrr_crd::KIND, "metadata": {"name": "web"}, "spec": spec});
    // kube-proxy may have yet to learn of the operator's pods.
    eventually(|| t.api().apply("test", &t.ns, &resource));
    let release = t.release("web");
    assert_eq!(release.wait_ready(1)["spec"]["source"]["repository"]["chart"], "hello");
    wait_page(&node, "First");

    let pods = || {
        system
            .list("Pod", "")
            .into_iter()
            .map(|mut pod| pod["metadata"]["uid"].take())
            .collect::<Vec<_>>()
    };
    let old = pods();
    assert_eq!(old.len(), 2);
    let (mut conversions, mut failures) = (0, Vec::new());
    thread::scope(|scope| {
        let roll = scope.spawn(|| {
            system.kubectl("rollout restart deployment/hrr").ok();
            system.kubectl("rollout status deployment/hrr --timeout 3m").ok();
            eventually(|| {
                ensure!(!pods().iter().any(|uid| old.contains(uid)), "an old pod still runs");
                Ok(())
            });
        });
        // The stored version is the other one, so each of these reads is converted.
        while !roll.is_finished() {
            match t.api().get(SHORT, &t.ns, "web") {
                Ok(Some(read)) if read["spec"] == spec => conversions += 1,
                other => failures.push(format!("{other:?}")),
            }
        }
    });
    println!("{conversions} conversions during the roll");
    assert_eq!(failures, [""; 0]);
    assert!(conversions > 0);

    t.patch(SHORT, "web", json!({"spec": {"values": values("Second")}}));
    release.wait_ready(2);
    wait_page(&node, "Second");
    release.delete().wait_gone();
    assert!(!t.exists("Deployment", "web"));
}
