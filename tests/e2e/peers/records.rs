//! Release records, passed back and forth with both Helms.

use hrr_release::{Event, Phase, Record, Status, secret_name};

use super::*;

fn read(namespace: &str, version: u32) -> Record {
    let secret = api().get("Secret", namespace, &secret_name("web", version)).must().unwrap();
    Record::from_secret(&serde_json::from_value(secret).unwrap()).unwrap()
}

fn install(helm: &Path, namespace: &str) {
    let map = |name: &str, hook: &str| {
        let annotations =
            if hook.is_empty() { String::new() } else { format!("helm.sh/hook: {hook}") };
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {{{annotations}}}}}}}"
        )
    };
    let chart = Chart::new("shop", "1.2.0")
        .template("map.yaml", map("main", ""))
        .template("before.yaml", map("before", "pre-install"))
        .template("check.yaml", map("check", "test"))
        .template("limits.yaml", "{apiVersion: v1, kind: LimitRange, metadata: {name: limits}}");
    let file = format!("{namespace}.tgz");
    std::fs::write(CLUSTER.sandbox().path().join(&file), chart.archive().must()).unwrap();
    run(
        helm,
        namespace,
        &format!("install web {file} --set password=hunter2,replicas=2 --labels team=a"),
    )
    .ok();
}

#[test]
fn helm_and_hrr_use_each_others_records() {
    let programs = CLUSTER.programs();
    for (helm, ns) in
        [(&programs.helm3, namespace("records-3")), (&programs.helm, namespace("records-4"))]
    {
        install(helm, ns);
        let mut record = read(ns, 1);
        assert_eq!(
            (record.info.status, record.chart_version().as_str()),
            (Status::Deployed, "1.2.0")
        );
        assert_eq!(record.labels, [("team".into(), "a".into())].into());
        assert_eq!(
            record.hooks[record.hooks_for(Event::PreInstall)[0]].last_run.phase,
            Phase::Succeeded
        );

        record.config["ratio"] = json!(2.0);
        api().apply("test", ns, &json!(record.to_secret(jiff::Timestamp::now()).unwrap())).must();
        assert_eq!(run(helm, ns, "get values web --all -o json").json()["ratio"], 2);

        run(helm, ns, "test web --filter name=check").ok();
        let tested = read(ns, 1);
        assert!(tested.hooks.iter().all(|hook| hook.last_run.phase == Phase::Succeeded));
        assert_eq!(tested.digest(), record.digest());

        run(helm, ns, "rollback web 1").ok();
        assert_eq!(read(ns, 1).digest(), record.digest());
        run(helm, ns, "uninstall web").ok();
    }
}

#[test]
fn import_describes_an_installed_release_without_its_values() {
    let ns = namespace("imported");
    install(&CLUSTER.programs().helm, ns);
    let hrr = |args: &str| run(Path::new(HRR), ns, args);
    assert_mentions(&hrr("import web").fails(), &["chart shop", "--repo"]);
    assert_mentions(&hrr("import other").fails(), &["has no Helm release other"]);

    let ran = hrr("import web --repo https://charts.example.com -o json");
    assert_mentions(
        &ran.stderr,
        &["needs a ServiceAccount", "LimitRange limits", "create secret generic web-values"],
    );
    assert!(!ran.stdout.contains("hunter2") && !ran.stderr.contains("hunter2"));
    let source = json!({"repository": {"url": "https://charts.example.com", "chart": "shop", "version": "1.2.0"}});
    assert_eq!(
        ran.json()["spec"],
        json!({"source": source, "valuesFrom": [{"kind": "Secret", "name": "web-values"}]})
    );
    let shown = hrr("import web --repo https://charts.example.com --show-values -o json").json();
    assert_eq!(shown["spec"]["valuesObject"], json!({"password": "hunter2", "replicas": 2}));
}
