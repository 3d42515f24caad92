//! Releases that Argo CD syncs, and what deploy/argocd teaches it.

mod lua;
mod optin;
pub mod programs;

use crate::support::*;

const SETTINGS: &str = "deploy/argocd/argocd-cm.yaml";
const INSTANCE: &str = "app.kubernetes.io/instance";

fn example(path: &str) -> Value {
    serde_saphyr::from_str(&project_file(path)).unwrap()
}

#[test]
fn objects_are_shielded_only_if_argo_cd_tracks_their_resource_by_label() {
    let t = Test::new();
    let id = "argocd.argoproj.io/tracking-id";
    for (name, metadata, expected) in [
        ("label", json!({"labels": {INSTANCE: "a"}}), json!("Prune=false,Delete=false")),
        ("both", json!({"labels": {INSTANCE: "a"}, "annotations": {id: "a"}}), Value::Null),
        ("neither", json!({}), Value::Null),
    ] {
        let mut resource = t.resource(name, &hello(), json!({}));
        json_patch::merge(&mut resource["metadata"], &metadata);
        t.apply(resource);
        t.release(name).wait_ready(1);

        let options = |object: Value| {
            object["metadata"]["annotations"]["argocd.argoproj.io/sync-options"].clone()
        };
        assert_eq!(options(t.get("Service", name)), expected, "{name}");
        t.delete("Service", name);
        assert_eq!(options(t.wait_present("Service", name)), expected, "{name}, repaired");
        assert!(!t.helm(&format!("get manifest {name}")).ok().contains("argoproj"));
    }
}
