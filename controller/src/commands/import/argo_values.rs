//! The values of an Argo CD source. Weakest first, they are `valueFiles`, then `valuesObject` or else `values`, then
//! `parameters`, then those with `forceString`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use hrr_crd::{ValuesFrom, ValuesKind};
use hrr_render::Values;
use serde_json::Value;

use super::resource::{Import, large_integers};
use super::settings::Settings;

/// A repository at a revision.
#[derive(Clone, Default)]
pub struct Repository {
    pub url: String,
    pub revision: Option<String>,
}

impl Repository {
    fn identity(&self) -> (&str, &str) {
        (
            self.url.trim_end_matches('/').trim_end_matches(".git"),
            self.revision.as_deref().unwrap_or("HEAD"),
        )
    }
}

/// What a source's values can refer to.
#[derive(Default)]
pub struct Context {
    pub application: String,
    pub namespace: String,
    pub project: String,
    /// The chart's repository and folder.
    pub repository: Repository,
    pub folder: String,
    /// The sources that have a `ref`.
    pub references: BTreeMap<String, Repository>,
}

pub fn convert(import: &mut Import, source: &mut Settings, context: &Context) -> Result<()> {
    let has_files = value_files(import, source, context)?;
    let (object, mut text) = (source.take("helm.valuesObject"), source.text("helm.values")?);
    if !object.is_null() && text.take().is_some() {
        import.note(format!(
            "{} is left out: Argo CD ignores it beside valuesObject",
            source.name("helm.values")
        ));
    }
    let mut values = Values::default();
    let invalid = |path: &str, error| anyhow!("{} is not valid: {error}", source.name(path));
    values.merge_json(&object).map_err(|error| invalid("helm.valuesObject", error))?;
    values
        .merge_yaml(text.as_deref().unwrap_or_default().as_bytes())
        .map_err(|error| invalid("helm.values", error))?;

    let mut parameters = Vec::new();
    for mut parameter in source.list("helm.parameters")? {
        let value = match parameter.take("value") {
            Value::Null => String::new(),
            Value::String(text) => expand(&text, &parameter.place, import, context),
            _ => anyhow::bail!("{} must be text: put it in quotes", parameter.name("value")),
        };
        parameters.push((
            parameter.switch("forceString")?.is_some(),
            parameter.required("name")?,
            value,
        ));
        import.warn_remaining(parameter);
    }
    if parameters.is_empty() {
        // Text stays as it was written, comments and all.
        import.spec.values = text;
        return import.set_values(object, &source.name("helm.valuesObject"));
    }
    parameters.sort_by_key(|(as_text, ..)| *as_text);
    for (as_text, name, value) in parameters {
        let assignment = format!("{name}={}", escape_commas(&value));
        let assign = |to: &mut Values| {
            if as_text { to.set_string(&assignment) } else { to.set(&assignment) }
        };
        let mut alone = Values::default();
        assign(&mut values)
            .and_then(|()| assign(&mut alone))
            .map_err(|error| anyhow!("parameter {name} is not valid: {error}"))?;
        if !large_integers(&alone.to_json()).is_empty() {
            import.warn(format!("parameter {name} is now a number in a values file, which may be printed like 1e+06: quote it"));
        }
        if has_files && name.contains('[') {
            import.warn(format!(
                "parameter {name} now replaces that whole list if a value file has it too"
            ));
        }
    }
    import.set_values(values.to_json(), &source.name("helm.parameters"))
}

/// Files beside the chart stay files. Any other is to be put in a ConfigMap. Returns whether there are any.
fn value_files(import: &mut Import, source: &mut Settings, context: &Context) -> Result<bool> {
    let (mut files, mut elsewhere) = (Vec::new(), Vec::new());
    for (index, written) in source.texts("helm.valueFiles")?.into_iter().enumerate() {
        let place = source.name(&format!("helm.valueFiles[{index}]"));
        let reference = written.strip_prefix('$').and_then(|rest| rest.split_once('/'));
        let (path, is_beside) =
            match reference.and_then(|(name, path)| Some((context.references.get(name)?, path))) {
                Some((repository, path)) => (
                    format!("/{path}"),
                    import.spec.source.git.is_some()
                        && repository.identity() == context.repository.identity(),
                ),
                None => (written.clone(), !written.contains("://")),
            };
        if !is_beside {
            let (name, key) = (format!("{}-values", import.name), format!("values-{index}.yaml"));
            // The schemes of helm-secrets.
            let is_secret = written.starts_with("secrets") && written.contains("://");
            let kind = if is_secret { ValuesKind::Secret } else { ValuesKind::ConfigMap };
            import.note(format!("{place} is not in the chart's repository and revision: put it in {kind:?} {name} as {key}"));
            elsewhere.push(ValuesFrom { kind, name, key: Some(key), ..ValuesFrom::default() });
            continue;
        }
        if path.contains(['*', '?', '[', '{']) && !path.contains("${") {
            import.warn(format!("{place} is a pattern: list the files that it matches"));
        }
        if !elsewhere.is_empty() {
            import.warn(format!(
                "{place} is now merged before the ConfigMap's files, not after them"
            ));
        }
        files.push(expand(&path, &place, import, context));
    }
    if source.switch("helm.ignoreMissingValueFiles")?.is_some() {
        import.note(format!(
            "{} is not carried over: remove the files that do not exist",
            source.name("helm.ignoreMissingValueFiles")
        ));
    }
    let any = !files.is_empty() || !elsewhere.is_empty();
    import.spec.value_files = Some(files).filter(|files| !files.is_empty());
    import.spec.values_from = Some(elsewhere).filter(|references| !references.is_empty());
    Ok(any)
}

/// A parameter is one value, unless it is a list in braces.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        value.into()
    } else {
        value.replace("\\,", ",").replace(',', "\\,")
    }
}

/// Fills in Argo CD's build variables, written `$NAME` or `${NAME}`. It takes any other name for an empty variable.
fn expand(text: &str, place: &str, import: &mut Import, context: &Context) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let length = match after.chars().next() {
            Some('*' | '#' | '$' | '@' | '!' | '?' | '-' | '0'..='9') => 1,
            _ => {
                after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len())
            }
        };
        let (name, following) = after
            .strip_prefix('{')
            .and_then(|braced| braced.split_once('}'))
            .unwrap_or(after.split_at(length));
        rest = following;
        match name {
            "" | "$" => expanded.push('$'),
            "ARGOCD_APP_NAME" => expanded += &context.application,
            "ARGOCD_APP_NAMESPACE" => expanded += &context.namespace,
            "ARGOCD_APP_PROJECT_NAME" => expanded += &context.project,
            "ARGOCD_APP_SOURCE_PATH" => expanded += &context.folder,
            "ARGOCD_APP_SOURCE_TARGET_REVISION" => {
                expanded += context.repository.revision.as_deref().unwrap_or_default()
            }
            // The repository's address is among these, since it may hold a login.
            _ if name.starts_with("ARGOCD_") || name.starts_with("KUBE_") => {
                import
                    .warn(format!("{place} uses ${name}, which hrr does not fill in: replace it"));
                expanded.extend(["${", name, "}"]);
            }
            _ => import.note(format!(
                "{place} has a `$` that Argo CD reads as an empty variable, and so it is left out"
            )),
        }
    }
    expanded + rest
}
