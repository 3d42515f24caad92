//! Reading, writing and awaiting objects in the test's namespace. Kinds are named as for kubectl.

use super::*;

impl Test {
    /// Applies an object server-side as the manager `test`, and returns what was stored.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.api().apply("test", &self.ns, &object).must()
    }

    /// Applies a Secret or a ConfigMap that holds these texts.
    #[track_caller]
    pub fn store(&self, kind: &str, name: &str, texts: Value) {
        let field = if kind == "Secret" { "stringData" } else { "data" };
        self.apply(
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: texts}),
        );
    }

    /// Applies every document of a YAML text.
    #[track_caller]
    pub fn apply_yaml(&self, text: &str) {
        for object in serde_saphyr::from_multiple(text).unwrap() {
            self.apply(object);
        }
    }

    /// An object, if it exists.
    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.api().get(kind, &self.ns, name).must()
    }

    /// An object that must exist.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).with_context(|| format!("{kind} {name} does not exist")).must()
    }

    /// The UID of an object that must exist.
    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["metadata"]["uid"].take()
    }

    /// The value of a [`config_map`].
    #[track_caller]
    pub fn value(&self, name: &str) -> Value {
        self.get("ConfigMap", name)["data"]["value"].take()
    }

    /// Whether an object exists.
    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    /// The objects that match a label selector, which may be empty.
    #[track_caller]
    pub fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        self.api().list(kind, &self.ns, selector).must()
    }

    /// Sends a merge patch, or a JSON patch if given an array. `name` may end in `/status` or `/scale`.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.api()
            .patch(&self.api().path(kind, &self.ns, name).must(), &patch)
            .must()
            .success()
            .must()
    }

    /// Asks for a deletion, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let path = self.api().path(kind, &self.ns, name).must();
        self.api()
            .delete(&path, &json!({"propagationPolicy": "Background"}))
            .must()
            .success()
            .must();
    }

    /// Waits until an object exists and satisfies `holds`, and returns it.
    #[track_caller]
    pub fn wait(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let object = self
                .api()
                .get(kind, &self.ns, name)?
                .with_context(|| format!("{kind} {name} does not exist"))?;
            ensure!(holds(&object), "{kind} {name} was last seen as\n{}", brief(object));
            Ok(object)
        })
    }

    /// Waits until an object exists, and returns it.
    #[track_caller]
    pub fn wait_present(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, |_| true)
    }

    /// Waits until a CRD is served, and returns it.
    #[track_caller]
    pub fn wait_established(&self, name: &str) -> Value {
        self.wait("crd", name, |crd| condition(crd, "Established")["status"] == "True")
    }

    /// Waits until an object does not exist.
    #[track_caller]
    pub fn wait_gone(&self, kind: &str, name: &str) {
        eventually(|| match self.api().get(kind, &self.ns, name)? {
            Some(object) => anyhow::bail!("{kind} {name} still exists\n{}", brief(object)),
            None => Ok(()),
        });
    }

    /// Waits for pods that match a label selector, and gives them all a [`BEHAVIOUR`] such as `normal` or `exit-1`.
    #[track_caller]
    pub fn steer_pods(&self, selector: &str, behaviour: &str) {
        let pods = eventually(|| {
            Some(self.list("Pod", selector)).filter(|pods| !pods.is_empty()).context("no such pod")
        });
        for pod in pods {
            let name = pod["metadata"]["name"].as_str().unwrap();
            self.patch("Pod", name, json!({"metadata": {"annotations": {BEHAVIOUR: behaviour}}}));
        }
    }
}

fn brief(mut object: Value) -> String {
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    serde_saphyr::to_string(&object).unwrap().chars().take(6000).collect()
}
