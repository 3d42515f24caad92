//! The guides of docs/moving-in.md, step by step: in with `hrr import`, and out again.

use crate::support::*;

/// Once the workload of this kind has rolled out: the UIDs of everything that a move must not replace, and the pod
/// template, a change of which would restart the pods.
#[track_caller]
fn running(t: &Test, kind: &str, name: &str) -> (Vec<Value>, Value) {
    let workload = t.wait(kind, name, |workload| {
        workload["status"]["readyReplicas"] == workload["spec"]["replicas"]
            && workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
    });
    let objects = [kind, "Pod", "Service", "PersistentVolumeClaim"]
        .into_iter()
        .flat_map(|kind| t.list(kind, ""));
    let identity =
        |object: Value| json!([object["metadata"]["uid"], object["metadata"]["deletionTimestamp"]]);
    (objects.map(identity).collect(), workload["spec"]["template"].clone())
}

#[track_caller]
fn apply(t: &Test, resource: &str) {
    t.kubectl(&format!("apply -f {}", t.file("release.yaml", resource))).ok();
}

/// The first step of every way out.
#[track_caller]
fn let_go(release: &Release<'_>) {
    release.change(json!({"deletionPolicy": "Orphan"})).delete().wait_gone();
}

#[test]
fn from_helm_and_back() {
    for helm in Helm::BOTH {
        let t = Test::new();
        t.repository.add(&hello()).must();
        let chart = t.chart_file(&hello());
        t.helm_as(helm, &format!("install web {chart} --set greeting=Classified,replicaCount=2"))
            .ok();
        let before = running(&t, "Deployment", "web");

        let imported = t.hrr(&format!("import web --repo {}", t.repository.url()));
        assert_mentions(&imported.stderr, &["kubectl create secret generic web-values"]);
        let resource = imported.ok();
        assert!(!resource.contains("Classified"));
        let values =
            t.file("values.yaml", t.helm_as(helm, "get values web --revision 1 -o yaml").ok());
        t.kubectl(&format!("create secret generic web-values --from-file=values.yaml={values}"))
            .ok();
        apply(&t, &resource);
        t.release("web").wait_ready(2);
        assert_eq!(running(&t, "Deployment", "web"), before);

        let_go(&t.release("web"));
        t.helm_as(helm, &format!("upgrade web {chart} --reuse-values")).ok();
        assert_eq!(running(&t, "Deployment", "web"), before);
        assert_eq!(t.release("web").history(), ["1 superseded", "2 superseded", "3 deployed"]);
    }
}

mod optin {
    use super::*;
    use crate::argocd::programs::{Application, BY_ANNOTATION, BY_LABEL};

    const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

    #[test]
    #[ignore = "needs Flux"]
    fn from_flux_and_back() {
        let t = Test::private();
        t.repository.add(&hello()).must();
        let _flux = t.start_flux();
        let chart = json!({"chart": "hello", "version": "0.1.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
        let give_to_flux = || {
            t.apply(json!({
                "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"},
                "spec": {"interval": "1h", "chart": {"spec": chart}, "values": {"greeting": "Hi", "replicaCount": 2}},
            }));
            t.wait("HelmRelease", "web", |flux| condition(flux, "Ready")["status"] == "True");
        };
        give_to_flux();
        let before = running(&t, "Deployment", "web");

        let input =
            t.file("flux.yaml", t.kubectl("get helmreleases,helmrepositories -o yaml").ok());
        let resource = t.hrr(&format!("import -f {input}")).ok();
        t.patch("HelmRelease", "web", json!({"spec": {"suspend": true}}));
        t.kubectl("delete helmrelease web").ok();
        apply(&t, &resource);
        t.release("web").wait_ready(2);
        assert_eq!(running(&t, "Deployment", "web"), before);

        let_go(&t.release("web"));
        give_to_flux();
        assert_eq!(running(&t, "Deployment", "web"), before);
    }

    /// Moves the chart that an Application renders into a resource that an Application of the same name syncs.
    fn from_argo_cd_and_back(mut app: Application, source: Value, kind: &str, needs_account: bool) {
        let of_resources = std::mem::replace(&mut app.manifest["spec"]["source"], source);
        let (t, name) = (&app.t, app.t.ns.as_str());
        let delete_alone = || {
            app.patch(json!({"metadata": {"finalizers": null}}));
            app.delete();
        };
        app.create();
        let live = app.wait_synced("Healthy");
        let before = running(t, kind, name);

        let input = t.file("application.json", live.to_string());
        let mut imported = t.hrr(&format!("import -f {input}"));
        assert_eq!(
            imported.stderr.contains("needs a ServiceAccount"),
            needs_account,
            "{imported:?}"
        );
        if needs_account {
            imported = t.hrr(&format!("import -f {input} --service-account {}", t.deployer()));
        }
        let resource = imported.ok();
        // Label tracking would claim the objects unless hrr knows of it from the start.
        let label = t.get(kind, name)["metadata"]["annotations"][TRACKING_ID].is_null();
        let mut first = hrr_render::parse_objects(&resource).unwrap().remove(0);
        if label {
            first["metadata"]["labels"] = json!({"app.kubernetes.io/instance": name});
        }
        delete_alone();
        apply(t, &first.to_string());
        let release = t.release(name);
        release.wait_ready(1);
        assert_eq!(running(t, kind, name), before);
        let annotations = t.get(kind, name)["metadata"]["annotations"].take();
        assert_eq!(annotations[TRACKING_ID], Value::Null);

        release.change(json!({"takeOwnership": null})).wait_ready(1);
        app.commit(&[&resource.replace("  takeOwnership: true\n", "")]);
        let mut manifest = app.manifest.clone();
        manifest["spec"]["source"] = of_resources;
        t.apply(manifest);
        app.refresh().wait_synced("Healthy");
        assert_eq!(release.wait_ready(1)["spec"]["takeOwnership"], Value::Null);
        assert_eq!(running(t, kind, name), before);

        delete_alone();
        let_go(&release);
        t.kubectl(&format!("delete secret -l owner=helm,name={name}")).ok();
        app.create();
        app.wait_synced("Healthy");
        assert_eq!(running(t, kind, name), before);
    }

    #[test]
    #[ignore = "needs Argo CD and HRR_TEST_CORPUS"]
    fn a_vcluster_from_argo_cd_and_back() {
        let app = BY_ANNOTATION.application();
        app.t.repository.add(&corpus_chart("vcluster-0.19.6")).must();
        let source = json!({
            "repoURL": app.t.repository.url(), "chart": "vcluster", "targetRevision": "0.19.6",
            "helm": {"values": "sync:\n  ingresses:\n    enabled: true\n"},
        });
        from_argo_cd_and_back(app, source, "StatefulSet", true);
    }

    #[test]
    #[ignore = "needs Argo CD"]
    fn a_git_chart_with_values_object_from_argo_cd_and_back() {
        let app = BY_ANNOTATION.application();
        let source = git_chart(&app);
        from_argo_cd_and_back(app, source, "Deployment", false);
    }

    #[test]
    #[ignore = "needs Argo CD"]
    fn a_git_chart_from_argo_cd_and_back_under_label_tracking() {
        let app = BY_LABEL.application();
        let source = git_chart(&app);
        from_argo_cd_and_back(app, source, "Deployment", false);
    }

    fn git_chart(app: &Application) -> Value {
        let mut copy = std::process::Command::new("cp");
        Ran::of(
            copy.arg("-R").arg(project_path("charts/hello")).arg(app.git.folder().join("chart")),
        )
        .ok();
        app.git.commit().must();
        let helm = json!({"valuesObject": {"greeting": "Hi", "replicaCount": 2}});
        json!({"repoURL": app.git.url(), "targetRevision": "main", "path": "chart", "helm": helm})
    }
}
