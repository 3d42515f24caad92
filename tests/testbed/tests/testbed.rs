//! The testbed against the real programs: other tests can be trusted only if these hold.

#![cfg(test)]

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use hrr_testbed::{
    ADMIN, BEHAVIOUR, Chart, Cluster, ClusterOptions, Fault, Proxy, Repository, wait,
};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(120);

static CLUSTER: LazyLock<Cluster> =
    LazyLock::new(|| Cluster::start(ClusterOptions::default()).unwrap());

fn wait_for(kind: &str, name: &str, pointer: &str, expected: Value) {
    wait::until(PATIENCE, || {
        let object = CLUSTER.api().get(kind, "default", name)?.context("absent")?;
        ensure!(object.pointer(pointer) == Some(&expected), "{object}");
        Ok(())
    })
    .unwrap();
}

#[test]
fn helm_installs_from_the_repository_and_sees_the_release_become_ready() {
    let folder = CLUSTER.sandbox().path().join("web");
    assert!(
        CLUSTER
            .command(&CLUSTER.programs().helm)
            .arg("create")
            .arg(&folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
                 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let repository = Repository::start().unwrap();
    repository.add(&Chart::from_folder(&folder).unwrap().template("claim.yaml", claim)).unwrap();
    let install = || {
        let args = ["install", "web", "web", "--wait", "--timeout=2m", "--repo", &repository.url()];
        CLUSTER.command(&CLUSTER.programs().helm3).args(args).output().unwrap()
    };

    repository.take_down();
    assert!(!install().status.success());
    repository.bring_up();
    let output = install();

    assert!(output.status.success(), "{output:?}");
    assert_eq!(repository.requests(), ["index.yaml", "index.yaml", "web-0.1.0.tgz"]);
    wait_for("deploy", "web", "/status/availableReplicas", json!(1));
    wait_for("pvc", "data", "/status/phase", json!("Bound"));
    let writes = CLUSTER.calls(|call| call.is_write() && call.resource == "deployments").unwrap();
    assert_eq!(
        writes.iter().map(|call| (&*call.user, &*call.verb)).collect::<Vec<_>>(),
        [(ADMIN, "create")]
    );
}

#[test]
fn a_held_pod_fails_when_told_to_and_a_running_one_can_be_deleted() {
    let api = CLUSTER.api();
    for (name, image, policy) in [("held", "testbed/hold", "Never"), ("server", "nginx", "Always")]
    {
        let spec =
            json!({"restartPolicy": policy, "containers": [{"name": "main", "image": image}]});
        api.apply(
            "test",
            "default",
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
        )
        .unwrap();
    }
    wait_for(
        "pod",
        "held",
        "/status/containerStatuses/0/state/waiting/reason",
        json!("ContainerCreating"),
    );
    let steer = json!({"metadata": {"annotations": {BEHAVIOUR: "exit-3"}}});
    api.patch(&api.path("pod", "default", "held").unwrap(), &steer).unwrap().success().unwrap();
    wait_for("pod", "held", "/status/containerStatuses/0/state/terminated/exitCode", json!(3));

    wait_for("pod", "server", "/status/phase", json!("Running"));
    api.delete(&api.path("pod", "default", "server").unwrap(), &json!({}))
        .unwrap()
        .success()
        .unwrap();
    wait::until(PATIENCE, || {
        api.get("pod", "default", "server")?.is_none().then_some(()).context("there")
    })
    .unwrap();
}

#[test]
fn the_api_server_restarts_with_its_data_and_flags_and_leaves_nothing_behind() {
    let api_server_args = vec!["--version=v1.34.3+IKS".into()];
    let cluster = Cluster::start(ClusterOptions {
        api_server_args,
        controllers: false,
        audit: false,
        ..ClusterOptions::default()
    })
    .unwrap();
    let api = cluster.api().clone();
    api.apply(
        "test",
        "",
        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kept"}}),
    )
    .unwrap();

    cluster.stop_api_server();
    assert!(api.get("ns", "", "kept").is_err());
    cluster.start_api_server().unwrap();

    assert!(api.get("ns", "", "kept").unwrap().is_some());
    assert_eq!(
        api.request("GET", "/version", &[], None).unwrap().body["gitVersion"],
        "v1.34.3+IKS"
    );
    let folder = cluster.sandbox().path().to_owned();
    drop(cluster);
    assert!(!folder.exists());
    assert!(TcpStream::connect(api.url().trim_start_matches("https://")).is_err());
}

fn config_maps(proxy: &Proxy) -> String {
    format!("{}/api/v1/namespaces/default/configmaps", proxy.url())
}

fn create(proxy: &Proxy, name: &str) -> Result<u16, ureq::Error> {
    let request = ureq::post(config_maps(proxy))
        .config()
        .proxy(None)
        .build()
        .content_type("application/json");
    Ok(request.send(json!({"metadata": {"name": name}}).to_string())?.status().as_u16())
}

fn stored(name: &str) -> bool {
    CLUSTER.api().get("cm", "default", name).unwrap().is_some()
}

#[test]
fn the_proxy_spoils_only_the_chosen_write() {
    let proxy = Proxy::start(&CLUSTER).unwrap();
    for (name, fault, reaches_server) in [
        ("busy", Fault::Answer(429), false),
        ("unsent", Fault::LoseRequest, false),
        ("unanswered", Fault::LoseReply, true),
    ] {
        proxy.inject_at_write(2, fault, |_| true);
        assert_eq!(create(&proxy, &format!("before-{name}")).unwrap(), 201);
        let error = create(&proxy, name).unwrap_err();
        assert_eq!(
            matches!(error, ureq::Error::StatusCode(429)),
            fault == Fault::Answer(429),
            "{error}"
        );
        assert_eq!(stored(name), reaches_server, "{name}");
        assert_eq!(create(&proxy, &format!("after-{name}")).unwrap(), 201);
    }
}

#[test]
fn a_stopped_proxy_forwards_nothing_more_until_healed() {
    let proxy = Proxy::start(&CLUSTER).unwrap();
    for (name, fault, reaches_server) in
        [("early", Fault::StopBefore, false), ("late", Fault::StopAfter, true)]
    {
        proxy.inject_at_write(1, fault, |_| true);
        thread::scope(|scope| {
            let stopped = scope.spawn(|| create(&proxy, name));
            wait::until(PATIENCE, || proxy.stopped_at().context("running")).unwrap();
            let impatient = ureq::get(config_maps(&proxy))
                .config()
                .proxy(None)
                .timeout_global(Some(Duration::from_millis(500)));
            assert!(matches!(impatient.build().call(), Err(ureq::Error::Timeout(_))));
            proxy.heal();
            assert!(stopped.join().unwrap().is_err());
        });
        assert_eq!(stored(name), reaches_server, "{name}");
    }
}

#[test]
fn the_proxy_streams_a_watch_and_expires_it() {
    let proxy = Proxy::start(&CLUSTER).unwrap();
    let url = format!("{}?watch=true&fieldSelector=metadata.name%3Dwatched", config_maps(&proxy));
    let watch =
        ureq::get(url).config().proxy(None).build().call().unwrap().into_body().into_reader();
    let mut events = BufReader::new(watch)
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());

    create(&proxy, "watched").unwrap();
    assert_eq!(events.next().unwrap()["type"], "ADDED");
    assert_eq!(proxy.expire_watches(), 1);

    assert_eq!(events.next().unwrap()["object"]["code"], 410);
    assert!(events.next().is_none());
}
