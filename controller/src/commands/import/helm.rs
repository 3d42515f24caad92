//! From a Helm release's record.

use anyhow::{Context, Result};
use hrr_crd::{ValuesFrom, ValuesKind};
use hrr_objects::items;
use hrr_release::{Record, Status};
use serde_json::Value;

use super::resource::{Import, large_integers};

/// `folder` makes `repository` a Git repository.
pub fn convert(
    record: &Record,
    repository: &str,
    folder: Option<&str>,
    show_values: bool,
) -> Result<Import> {
    let Record { name, namespace, version, .. } = record;
    let mut import = Import::of_release(name, namespace);
    let (chart, chart_version) = (record.chart_name(), record.chart_version());
    let names_chart =
        repository.starts_with("oci://") && repository.ends_with(&format!("/{chart}"));
    match folder {
        Some(folder) => {
            import.use_git(repository, None, folder)?;
            import.warn(format!("it follows the default branch: set source.git.revision to that of version {chart_version}"));
        }
        None if names_chart => import.use_oci(repository, Some(chart_version))?,
        None => import.use_chart(repository, &chart, Some(chart_version))?,
    }
    if record.info.status != Status::Deployed {
        import.warn(format!(
            "no revision is deployed; this is revision {version}, which is {}",
            record.info.status
        ));
    }

    if show_values {
        import.set_values(record.config.clone(), "the release's values")?;
    } else if record.config.as_object().is_some_and(|values| !values.is_empty()) {
        let secret = format!("{name}-values");
        import.note(format!(
            "its values may hold secrets, so they are read from a Secret (or use --show-values). Create it with:\n      \
             helm get values {name} -n {namespace} --revision {version} -o yaml | \
             kubectl create secret generic {secret} -n {namespace} --from-file=values.yaml=/dev/stdin"
        ));
        import.spec.values_from = Some(vec![ValuesFrom {
            kind: ValuesKind::Secret,
            name: secret,
            ..ValuesFrom::default()
        }]);
    }
    for (path, integer) in large_integers(&record.config) {
        if record.manifest.contains(&integer.to_string()) {
            import.warn(format!(
                "if value {path} was given with --set, quote it, or it may be printed like 1e+06"
            ));
        }
    }

    let hooks = record.hooks.iter().filter(|hook| hook.events.iter().any(|event| event != "test"));
    for text in hooks.map(|hook| &hook.manifest).chain([&record.manifest]) {
        // The parser's message may quote a Secret.
        import.objects.extend(
            hrr_objects::parse(text).ok().context("the release's manifest is not valid YAML")?,
        );
    }
    let recorded: Value = serde_json::from_str(record.chart.get())?;
    let files = items(&recorded["files"]).iter().filter_map(|file| file["name"].as_str());
    for file in files.filter(|file| file.starts_with("crds/")) {
        import.add_identity(
            "apiextensions.k8s.io",
            "CustomResourceDefinition",
            "",
            &format!("in {file}"),
        );
    }
    import.note("Helm does not record a post-renderer or flags such as --skip-crds and --no-hooks: none is carried over");
    Ok(import)
}

#[cfg(test)]
mod tests {
    use hrr_release::Info;
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn a_release_keeps_its_values_to_itself_unless_asked() {
        let record = Record {
            name: "web".into(),
            namespace: "team-a".into(),
            version: 2,
            info: Info { status: Status::Deployed, ..Info::default() },
            chart: to_raw_value(&json!({"metadata": {"name": "shop", "version": "1.2.0"}}))
                .unwrap()
                .into(),
            config: json!({"password": "hunter2"}),
            manifest:
                "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: hunter2}}"
                    .into(),
            hooks: Vec::new(),
            apply_method: None,
            labels: [].into(),
        };
        let (resource, notes) =
            convert(&record, "oci://r.example.com/shop", None, false).unwrap().finish(None);
        let oci = json!({"url": "oci://r.example.com/shop", "version": "1.2.0"});
        assert_eq!(
            resource["spec"],
            json!({"source": {"oci": oci}, "valuesFrom": [{"kind": "Secret", "name": "web-values"}]})
        );
        assert!(
            !notes.concat().contains("hunter2") && !notes.concat().contains("ServiceAccount"),
            "{notes:?}"
        );
        let (resource, _) =
            convert(&record, "https://c.example.com", None, true).unwrap().finish(None);
        assert_eq!(resource["spec"]["valuesObject"], record.config);
    }
}
