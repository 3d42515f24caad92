//! Kinds, and the URLs of their objects.

use std::fmt;
use std::sync::Arc;

use hrr_objects::ObjectId;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::ApiError;

/// A kind at one version, as the server serves it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// `group/version`, or the version alone for the core group.
    pub api_version: String,
    /// The kind, such as `Deployment`.
    pub name: String,
    /// The resource's name in URLs.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
}

impl Kind {
    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// One object of this kind. A cluster-scoped kind ignores the namespace.
    pub fn target(self: &Arc<Self>, namespace: &str, name: &str) -> Target {
        let id = ObjectId {
            group: self.group().into(),
            kind: self.name.clone(),
            namespace: if self.namespaced { namespace.into() } else { String::new() },
            name: name.into(),
        };
        Target { kind: self.clone(), id }
    }

    /// The path of the objects in one namespace, or in all if that is empty.
    pub(super) fn path(&self, namespace: &str) -> Result<String, ApiError> {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        let mut path = format!("/{root}");
        for part in self.api_version.split('/') {
            push_segment(&mut path, part)?;
        }
        if self.namespaced && !namespace.is_empty() {
            path.push_str("/namespaces");
            push_segment(&mut path, namespace)?;
        }
        push_segment(&mut path, &self.plural)?;
        Ok(path)
    }
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An object, and the way to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its kind, at the version in which it is read and written.
    pub kind: Arc<Kind>,
    /// Which object it is, whatever the version.
    pub id: ObjectId,
}

impl Target {
    pub(super) fn path(&self) -> Result<String, ApiError> {
        let mut path = self.kind.path(&self.id.namespace)?;
        push_segment(&mut path, &self.id.name)?;
        Ok(path)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

/// The server decodes a path before it routes it, so no escaping makes a slash or a dot segment safe.
fn push_segment(path: &mut String, segment: &str) -> Result<(), ApiError> {
    const ESCAPED: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
    if matches!(segment, "" | "." | "..") || segment.contains(['/', '%']) {
        return Err(ApiError { code: 400, message: format!("{segment:?} is not a valid name") });
    }
    path.push('/');
    path.extend(utf8_percent_encode(segment, ESCAPED));
    Ok(())
}

/// The kinds that hrr itself uses, which every cluster serves.
pub mod kinds {
    use std::sync::{Arc, LazyLock};

    use super::Kind;

    macro_rules! kinds {
        ($($constant:ident = $api_version:literal $name:literal $plural:literal $namespaced:literal;)*) => {$(
            #[doc = $name]
            pub static $constant: LazyLock<Arc<Kind>> = LazyLock::new(|| {
                Arc::new(Kind {
                    api_version: $api_version.into(),
                    name: $name.into(),
                    plural: $plural.into(),
                    namespaced: $namespaced,
                })
            });
        )*};
    }

    kinds! {
        API_SERVICE = "apiregistration.k8s.io/v1" "APIService" "apiservices" false;
        AUTOSCALER = "autoscaling/v2" "HorizontalPodAutoscaler" "horizontalpodautoscalers" true;
        CONFIG_MAP = "v1" "ConfigMap" "configmaps" true;
        CRD = "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions" false;
        EVENT = "events.k8s.io/v1" "Event" "events" true;
        NAMESPACE = "v1" "Namespace" "namespaces" false;
        POD = "v1" "Pod" "pods" true;
        RESOURCE = "hrr.dev/v1alpha2" "HelmRenderedRelease" "helmrenderedreleases" true;
        ROLE_BINDING = "rbac.authorization.k8s.io/v1" "RoleBinding" "rolebindings" true;
        SECRET = "v1" "Secret" "secrets" true;
        SERVICE_ACCOUNT = "v1" "ServiceAccount" "serviceaccounts" true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let path = |namespace, name| kinds::SECRET.target(namespace, name).path().ok();
        assert_eq!(path("a", "b:c").unwrap(), "/api/v1/namespaces/a/secrets/b:c");
        assert_eq!(path("a", "b?c=d#").unwrap(), "/api/v1/namespaces/a/secrets/b%3Fc%3Dd%23");
        for name in ["", "..", "b/status", "b%2Fc"] {
            assert_eq!(path("a", name), None, "{name}");
        }
        assert_eq!(path("a/pods", "b"), None);
    }

    #[test]
    fn a_cluster_scoped_kind_ignores_the_namespace() {
        assert_eq!(kinds::NAMESPACE.target("a", "b").path().unwrap(), "/api/v1/namespaces/b");
    }
}
