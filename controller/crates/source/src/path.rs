//! Paths inside a chart or a Git repository.

/// `path` without `.`, `..` and empty steps, or nothing if it climbs above its root.
pub(crate) fn normalize(path: &str) -> Option<String> {
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." => _ = steps.pop()?,
            step => steps.push(step),
        }
    }
    Some(steps.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_under_their_root() {
        for (path, expected) in [
            ("./ci//prod.yaml", Some("ci/prod.yaml")),
            ("ci/../values.yaml", Some("values.yaml")),
            ("/values.yaml", Some("values.yaml")),
            (".", Some("")),
            ("../values.yaml", None),
            ("ci/../../chart/values.yaml", None),
        ] {
            assert_eq!(normalize(path).as_deref(), expected, "{path}");
        }
    }
}
