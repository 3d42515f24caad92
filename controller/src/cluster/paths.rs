//! The URLs of kinds and objects. Users' text stays one segment or one parameter in them.

use hrr_objects::{Kind, Target};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::ApiError;

/// The path of a kind's objects in one namespace, or in all if that is empty.
pub fn of_kind(kind: &Kind, namespace: &str) -> Result<String, ApiError> {
    let mut path = String::from(if kind.group().is_empty() { "/api" } else { "/apis" });
    for part in kind.api_version.split('/') {
        push_segment(&mut path, part)?;
    }
    if kind.namespaced && !namespace.is_empty() {
        path.push_str("/namespaces");
        push_segment(&mut path, namespace)?;
    }
    push_segment(&mut path, &kind.plural)?;
    Ok(path)
}

/// The path of one object.
pub fn of_object(target: &Target) -> Result<String, ApiError> {
    let mut path = of_kind(&target.kind, &target.id.namespace)?;
    push_segment(&mut path, &target.id.name)?;
    Ok(path)
}

/// A path with these parameters.
pub fn with_query(mut path: String, query: &[(&str, &str)]) -> String {
    path.push('?');
    let start = path.len();
    url::form_urlencoded::Serializer::for_suffix(path, start).extend_pairs(query).finish()
}

/// The server decodes a path before it routes it, so no escaping makes a slash or a dot segment safe.
fn push_segment(path: &mut String, segment: &str) -> Result<(), ApiError> {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
    if matches!(segment, "" | "." | "..") || segment.contains(['/', '%']) {
        return Err(ApiError::new(400, format!("{segment:?} is not a valid name")));
    }
    path.push('/');
    path.extend(utf8_percent_encode(segment, ESCAPED));
    Ok(())
}

#[cfg(test)]
mod tests {
    use hrr_objects::kinds;

    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let path = |namespace, name| of_object(&kinds::SECRET.target(namespace, name)).ok();
        assert_eq!(path("a", "b:c").unwrap(), "/api/v1/namespaces/a/secrets/b:c");
        assert_eq!(path("a", "b?c=d#").unwrap(), "/api/v1/namespaces/a/secrets/b%3Fc%3Dd%23");
        for name in ["", "..", "b/status", "b%2Fc"] {
            assert_eq!(path("a", name), None, "{name}");
        }
        assert_eq!(path("a/pods", "b"), None);
    }

    #[test]
    fn a_cluster_scoped_kind_ignores_the_namespace() {
        assert_eq!(of_object(&kinds::NAMESPACE.target("a", "b")).unwrap(), "/api/v1/namespaces/b");
    }

    #[test]
    fn a_selector_stays_one_parameter() {
        let path = with_query("/p".into(), &[("labelSelector", "a=b&watch=1")]);
        assert_eq!(path, "/p?labelSelector=a%3Db%26watch%3D1");
    }
}
