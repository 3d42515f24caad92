//! From a Helm release's record.

use anyhow::{Context, Result};
use hrr_crd::{ValuesFrom, ValuesKind};
use hrr_release::{Record, Status};
use serde_json::{Value, json};

use super::draft::{Draft, large_integers};
use crate::commands::files;

/// `folder` makes `repository` a Git repository.
pub fn convert(
    record: &Record,
    repository: &str,
    folder: Option<&str>,
    show_values: bool,
) -> Result<Draft> {
    let Record { name, namespace, version, .. } = record;
    let mut draft = Draft::of_release(name, namespace);
    let (chart, chart_version) = (record.chart_name(), record.chart_version());
    let names_chart =
        repository.starts_with("oci://") && repository.ends_with(&format!("/{chart}"));
    match folder {
        Some(folder) => {
            draft.use_git(repository, None, folder)?;
            draft.hold(format!("it follows the default branch: set source.git.revision to that of version {chart_version}"));
        }
        None if names_chart => draft.use_oci(repository, Some(chart_version))?,
        None => draft.use_chart(repository, &chart, Some(chart_version))?,
    }
    if record.info.status != Status::Deployed {
        draft.hold(format!(
            "no revision is deployed; this is revision {version}, which is {}",
            record.info.status
        ));
    }

    if show_values {
        draft.set_values(record.config.clone(), "the release's values")?;
    } else if record.config.as_object().is_some_and(|values| !values.is_empty()) {
        let secret = format!("{name}-values");
        draft.note(format!(
            "its values may hold secrets, so they are read from a Secret (or use --show-values). Create it with:\n      \
             helm get values {name} -n {namespace} --revision {version} -o yaml | \
             kubectl create secret generic {secret} -n {namespace} --from-file=values.yaml=/dev/stdin"
        ));
        draft.spec.values_from = Some(vec![ValuesFrom {
            kind: ValuesKind::Secret,
            name: secret,
            ..ValuesFrom::default()
        }]);
    }
    for (path, integer) in large_integers(&record.config) {
        if record.manifest.contains(&integer.to_string()) {
            draft.hold(format!(
                "if value {path} was given with --set, quote it, or it may be printed like 1e+06"
            ));
        }
    }

    let hooks = record.hooks.iter().filter(|hook| hook.events.iter().any(|event| event != "test"));
    for text in hooks.map(|hook| &hook.manifest).chain([&record.manifest]) {
        // The parser's message may quote a Secret.
        draft
            .objects
            .extend(files::objects(text).ok().context("the release's manifest is not valid YAML")?);
    }
    let recorded: Value = serde_json::from_str(record.chart.get())?;
    let files =
        recorded["files"].as_array().into_iter().flatten().filter_map(|file| file["name"].as_str());
    draft.objects.extend(files.filter(|file| file.starts_with("crds/")).map(|file| {
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("in {file}")}})
    }));
    draft.note("Helm does not record a post-renderer or flags such as --skip-crds and --no-hooks: none is carried over");
    Ok(draft)
}
