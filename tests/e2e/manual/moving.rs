//! The pages on moving in. Argo CD's and Flux's kinds are served, but their controllers run only in `moving_in::optin`.

use super::*;

/// Applies an object, after a CRD that takes anything for its kind.
fn apply_foreign(t: &Test, api_version: &str, kind: &str, plural: &str, mut object: Value) {
    let (group, version) = api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    t.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    }));
    json_patch::merge(&mut object, &json!({"apiVersion": api_version, "kind": kind}));
    eventually(|| t.api().apply("test", &t.ns, &object));
}

/// The Application `web`, for [`console`] with two replicas.
fn application(t: &Test) -> Value {
    let helm = json!({"valuesObject": {"replicaCount": 2}});
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "web", "finalizers": ["resources-finalizer.argocd.argoproj.io"]},
        "spec": {
            "source": {"repoURL": t.repository.url(), "chart": "console", "targetRevision": "1.2.0", "helm": helm},
            "destination": {"namespace": t.ns},
        },
    })
}

/// The HelmRelease `web` for the same, and its source.
fn give_to_flux(t: &Test) {
    let source = json!({"metadata": {"name": "charts"}, "spec": {"url": t.repository.url()}});
    apply_foreign(t, "source.toolkit.fluxcd.io/v1", "HelmRepository", "helmrepositories", source);
    let chart = json!({"chart": "console", "version": "1.2.0", "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
    let release = json!({"metadata": {"name": "web"}, "spec": {"chart": {"spec": chart}, "values": {"replicaCount": 2}}});
    apply_foreign(t, "helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases", release);
}

pub fn each_guide_moves_in_and_back(t: &Test, reader: &mut Reader<'_>) {
    t.repository.add(&console()).must();
    reader.write("console.tgz", console().archive().must());
    reader.means("-n argocd", &format!("-n {}", t.ns));
    let (chart, release) = ("web console.tgz -n team-a --set replicaCount=2", t.release("web"));
    reader.shell(&format!("helm template {chart} | kubectl apply -n team-a -f -")).ok();
    let running = || {
        let web = t.get("Deployment", "web");
        json!([web["metadata"]["uid"], web["spec"], deployed_values(t)])
    };
    let before = running();
    let assert_moved = |revision| {
        release.wait_ready(revision);
        assert_eq!(running(), before);
    };

    apply_foreign(t, "argoproj.io/v1alpha1", "Application", "applications", application(t));
    reader.follow(&["kubectl get application", "hrr import -f application"]);
    reader.follow(&["kubectl patch application", "kubectl delete application"]);
    reader.follow(&["kubectl apply", "kubectl wait", "kubectl patch hrr"]);
    assert_moved(1);
    assert_eq!(release.get()["spec"]["takeOwnership"], Value::Null);

    let way_back = ["kubectl patch hrr", "kubectl delete hrr"].map(|it| reader.take(it).text);
    let way_back = way_back.join("\n");
    reader.shell(&way_back).ok();
    reader.run("kubectl delete secret").ok();
    assert_eq!(release.history(), [""; 0]);

    reader.shell(&format!("helm install {chart} --force-conflicts")).ok();
    give_to_flux(t);
    reader.follow(&["kubectl get helmrelease", "hrr import -f flux"]);
    reader.follow(&["kubectl patch helmrelease", "kubectl delete helmrelease", "kubectl apply"]);
    assert_moved(2);

    reader.shell(&format!("{way_back}\nhelm upgrade {chart}")).ok();
    assert_mentions(&reader.run("hrr import web").stderr, &["--revision 3"]);
    reader.means("REVISION", "3");
    reader.follow(&["helm get values", "kubectl apply"]);
    assert_moved(4);
}

pub fn status_diff_and_import_answer(t: &Test, reader: &mut Reader<'_>) {
    installed(t, reader, json!({}));
    reader.run("hrr status").ok();

    let changed = resource(t, json!({"valuesObject": {"replicaCount": 3}}));
    reader.write("console.yaml", changed.to_string());
    let diff = reader.run("hrr diff -f");
    assert_eq!(diff.code, Some(1));
    assert_mentions(&diff.stdout, &[r#"{"replicaCount":3}"#]);
    assert_eq!(reader.run("hrr diff console").ok(), "");
    assert_mentions(&reader.run("hrr import console").ok(), &["chart: console", "version: 1.2.0"]);

    reader.write("application.yaml", application(t).to_string());
    let diff = reader.run("hrr import -f application.yaml |");
    assert_eq!(diff.code, Some(1));
    assert_mentions(&diff.stdout, &["install console 1.2.0"]);
    assert_mentions(&reader.run("hrr import -f").ok(), &["name: web", "takeOwnership: true"]);

    give_to_flux(t);
    assert_mentions(
        &reader.run("kubectl get helmreleases").ok(),
        &["name: web", "replicaCount: 2"],
    );
    t.delete("HelmRelease", "web");
}
