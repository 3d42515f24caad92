//! From the output of templates to a release's documents: splitting, telling hooks apart, and sorting.

use std::collections::BTreeMap;

use gotemplate::Meter;
use memchr::memmem;

use crate::{Document, Error, Hook, yaml};

/// Helm's order of installation. Other kinds follow, in byte order.
const INSTALL_ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
    PodDisruptionBudget ServiceAccount Secret SecretList ConfigMap StorageClass PersistentVolume PersistentVolumeClaim \
    CustomResourceDefinition ClusterRole ClusterRoleList ClusterRoleBinding ClusterRoleBindingList Role RoleList \
    RoleBinding RoleBindingList Service DaemonSet Pod ReplicationController ReplicaSet Deployment \
    HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService MutatingWebhookConfiguration \
    ValidatingWebhookConfiguration";

/// Splits text where Helm does: at `---` after a line feed, whatever follows and whatever YAML it is inside.
///
/// Blank documents are skipped, and only the last keeps its final white space.
pub fn split_documents(text: &str) -> impl Iterator<Item = &str> {
    const SPACE: [char; 5] = [' ', '\t', '\n', '\r', '\x0c'];
    let text = text.trim_start();
    let mut rest = Some(text.strip_prefix("---").unwrap_or(text));
    let separator = memmem::Finder::new("\n---");
    let documents = std::iter::from_fn(move || {
        let text = rest.take()?.trim_start_matches(SPACE);
        let Some(at) = separator.find(text.as_bytes()) else { return Some(text) };
        rest = Some(&text[at + 4..]);
        Some(text[..at].trim_end_matches(SPACE))
    });
    documents.map(str::trim_start).filter(|document| !document.is_empty())
}

/// The objects in a manifest, as Helm's client would send them. Empty documents are skipped.
pub fn parse_objects(text: &str) -> Result<Vec<serde_json::Value>, Error> {
    let mut objects = Vec::new();
    let mut weight = 0;
    yaml::documents(text.as_bytes(), |document| {
        let root = document.root();
        weight += document.weight();
        if weight > MAX_OBJECT_BYTES {
            return Err(root.error(format!("the objects take over {} MiB", MAX_OBJECT_BYTES >> 20)));
        }
        if !root.is_null() {
            root.entries("an object")?;
            objects.push(root.to_json()?);
        }
        Ok(())
    })?;
    Ok(objects)
}

/// The most that the objects of one text, or of one render, may take once their aliases are expanded.
const MAX_OBJECT_BYTES: usize = 128 << 20;

/// Turns rendered files into manifests and hooks, each sorted by kind, then path, then position.
pub(crate) fn arrange(
    mut files: Vec<(String, Vec<u8>)>,
    meter: &Meter,
) -> Result<(Vec<Document>, Vec<Hook>), Error> {
    files.sort_by(|a, b| a.0.cmp(&b.0));
    let (mut manifests, mut hooks, mut weight) = (Vec::new(), Vec::new(), 0);
    for (path, output) in files {
        let fail = |error: yaml::Error| Error::within(format!("the output of {path}"), error);
        let output = yaml::utf8(&output).map_err(fail)?;
        for text in split_documents(output) {
            meter.work(1 + text.len() / 64).map_err(Error::template)?;
            let before = &output.as_bytes()[..text.as_ptr().addr() - output.as_ptr().addr()];
            let head = Head::read(text).map_err(|error| fail(error.after(before)))?;
            weight += head.weight + path.len() + size_of::<Hook>();
            if weight > MAX_OBJECT_BYTES {
                return Err(Error::Template(format!(
                    "the rendered objects take over {} MiB",
                    MAX_OBJECT_BYTES >> 20
                )));
            }
            let document = Document { path: path.clone(), text: text.into() };
            if head.annotations.contains_key("helm.sh/hook") {
                hooks.extend(head.into_hook(document));
            } else {
                manifests.push((head.kind, document));
            }
        }
    }
    let order: Vec<_> = INSTALL_ORDER.split(' ').collect();
    let rank = |kind: &String| {
        (order.iter().position(|known| known == kind).unwrap_or(usize::MAX), kind.clone())
    };
    manifests.sort_by_cached_key(|(kind, _)| rank(kind));
    hooks.sort_by_cached_key(|hook| rank(&hook.kind));
    Ok((manifests.into_iter().map(|(_, document)| document).collect(), hooks))
}

/// What Helm reads of each document. All of it must have the right type, and the rest must be YAML.
struct Head {
    kind: String,
    name: String,
    annotations: BTreeMap<String, String>,
    weight: usize,
}

impl Head {
    fn read(text: &str) -> Result<Head, yaml::Error> {
        let document = yaml::Document::parse(text.as_bytes())?;
        document.check()?;
        let fields = document.root().fields("an object")?;
        fields.text("apiVersion")?;
        let metadata = fields.nested("metadata")?;
        Ok(Head {
            kind: fields.text("kind")?,
            name: metadata.text("name")?,
            annotations: metadata.text_map("annotations")?,
            weight: document.weight(),
        })
    }

    /// `None` if any event is unknown, in which case Helm drops the document.
    fn into_hook(self, document: Document) -> Option<Hook> {
        let words = |annotation: &str| -> Vec<String> {
            let list =
                self.annotations.get(annotation).into_iter().flat_map(|list| list.split(','));
            list.map(|word| word.trim().to_lowercase()).collect()
        };
        let event = |word: String| match word.split_once('-') {
            Some(("pre" | "post", "install" | "upgrade" | "rollback" | "delete")) => Some(word),
            Some(("test", "success")) => Some("test".into()),
            _ => (word == "test").then_some(word),
        };
        Some(Hook {
            events: words("helm.sh/hook").into_iter().map(event).collect::<Option<_>>()?,
            weight: self
                .annotations
                .get("helm.sh/hook-weight")
                .and_then(|weight| weight.parse().ok())
                .unwrap_or(0),
            delete_policies: words("helm.sh/hook-delete-policy"),
            output_log_policies: words("helm.sh/hook-output-log-policy"),
            document,
            name: self.name,
            kind: self.kind,
        })
    }
}
