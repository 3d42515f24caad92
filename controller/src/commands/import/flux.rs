//! From a Flux HelmRelease and its source. The resource takes the HelmRelease's name and namespace, so that its
//! Secrets, ServiceAccount and dependencies are found where they were.

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use hrr_crd::{CrdPolicy, Dependency, DriftIgnore, DriftMode, OnFailure, ValuesFrom, ValuesKind};
use hrr_objects::items;
use hrr_render::Values;
use serde_json::Value;

use super::flux_chart::{self, Sources};
use super::resource::{Import, leaves};
use super::settings::Settings;

/// The longest name that Helm allows a release.
const NAME_LENGTH: usize = 53;

pub fn convert(release: &Value, sources: &Sources, default_namespace: &str) -> Result<Import> {
    let mut import = Import::of(release)?;
    import.namespace =
        release["metadata"]["namespace"].as_str().unwrap_or(default_namespace).into();
    let mut spec = Settings::new("spec", &release["spec"]);
    identity(&mut import, &mut spec)?;
    flux_chart::convert(&mut import, &mut spec, sources)?;
    values(&mut import, &mut spec)?;
    actions(&mut import, &mut spec)?;
    drift(&mut import, &mut spec)?;
    for path in [
        "postRenderers",
        "commonMetadata",
        "kubeConfig",
        "install.disableHooks",
        "upgrade.disableHooks",
        "upgrade.preserveValues",
    ] {
        import.warn_remaining(spec.part(path));
    }
    spec.dismiss(&["interval", "persistentClient"]);
    import.note_remaining(spec);

    for entry in items(&release["status"]["inventory"]["entries"]) {
        // A colon in a name is written as two underscores.
        let id = entry["id"].as_str().unwrap_or_default().split('_').collect::<Vec<_>>();
        if let [namespace, name @ .., group, kind] = id.as_slice() {
            import.add_identity(group, kind, namespace, &name.join("_").replace("__", ":"));
        }
    }
    if release["status"].is_null() && release["spec"].to_string().contains("${") {
        import.warn("it holds `${...}`: if a Kustomization fills that in, import the output of kubectl get instead");
    }
    import.note("first set spec.suspend on the HelmRelease, or deleting it uninstalls the release; then delete it");
    Ok(import)
}

fn identity(import: &mut Import, spec: &mut Settings) -> Result<()> {
    let target = spec.text("targetNamespace")?;
    let composed =
        target.iter().chain([&import.name]).map(String::as_str).collect::<Vec<_>>().join("-");
    import.name_release(spec.text("releaseName")?.unwrap_or_else(|| shortened(composed)));
    let storage = spec.text("storageNamespace")?.unwrap_or_else(|| import.namespace.clone());
    if let Some(target) =
        Some(target.as_ref().unwrap_or(&import.namespace)).filter(|target| **target != storage)
    {
        let note = format!(
            "Flux keeps the release's records outside its namespace {target}, where hrr looks for them: it will install \
             revision 1 over the running objects, install hooks included"
        );
        import.warn(note);
    }
    import.spec.target_namespace = target.filter(|target| *target != import.namespace);
    import.spec.service_account_name = spec.text("serviceAccountName")?;
    for mut dependency in spec.list("dependsOn")? {
        let (name, namespace) = (dependency.required("name")?, dependency.text("namespace")?);
        import.note(format!("it waits for {name}, which must become a HelmRenderedRelease too"));
        import.spec.depends_on.get_or_insert_default().push(Dependency { name, namespace });
        import.note_remaining(dependency);
    }
    Ok(())
}

/// Flux ends a name that would be too long with part of its hash.
fn shortened(name: String) -> String {
    if name.len() <= NAME_LENGTH {
        return name;
    }
    format!("{name:.40}-{:.12}", HEXLOWER.encode(digest(&SHA256, name.as_bytes()).as_ref()))
}

fn values(import: &mut Import, spec: &mut Settings) -> Result<()> {
    let inline = spec.take("values");
    for mut reference in spec.list("valuesFrom")? {
        let place = reference.place.clone();
        let kind: ValuesKind = serde_json::from_value(reference.take("kind"))
            .ok()
            .with_context(|| format!("{place}.kind must be Secret or ConfigMap"))?;
        let (target_path, literal) = (reference.text("targetPath")?, reference.switch("literal")?);
        if let Some(path) = &target_path {
            if literal.is_none() {
                import.warn(format!("{place} is now taken as plain text, where Flux read quotes, numbers, booleans and lists as --set does"));
            }
            if is_overridden(path, &inline)
                .with_context(|| format!("{place}.targetPath is not valid"))?
            {
                import.warn(format!("{place} won over spec.values at {path}, and now loses: remove that from the values"));
            }
        }
        let (name, key, optional) = (
            reference.required("name")?,
            reference.text("valuesKey")?,
            reference.switch("optional")?,
        );
        import.spec.values_from.get_or_insert_default().push(ValuesFrom {
            kind,
            name,
            key,
            target_path,
            optional,
        });
        import.warn_remaining(reference);
    }
    import.set_values(inline, "spec.values")
}

/// Whether merging `inline` would replace a value that was set at `path`.
fn is_overridden(path: &str, inline: &Value) -> Result<bool> {
    const PROBE: &str = "\0probe";
    let mut values = Values::default();
    values.set_text(path, PROBE.as_bytes())?;
    values.merge_json(inline)?;
    Ok(!leaves(&values.to_json(), "").iter().any(|(_, leaf)| *leaf == PROBE))
}

fn actions(import: &mut Import, spec: &mut Settings) -> Result<()> {
    import.spec.suspend = spec.switch("suspend")?;
    if import.spec.suspend.is_some() {
        import.note("suspend is set, as on the HelmRelease: remove it when hrr is to take over");
    }
    // One timeout serves every action.
    for path in ["upgrade.timeout", "timeout", "install.timeout"] {
        match (spec.text(path)?, &import.spec.timeout) {
            (Some(other), Some(timeout)) if other != *timeout => {
                import.note(format!("{} is not carried over", spec.name(path)))
            }
            (Some(timeout), _) => import.spec.timeout = Some(timeout),
            (None, _) => {}
        }
    }
    import.spec.max_history = serde_json::from_value(spec.take("maxHistory"))
        .ok()
        .context("spec.maxHistory must be a count")?;
    import.spec.create_namespace =
        spec.switch("install.createNamespace")?.filter(|_| import.spec.target_namespace.is_some());
    import.spec.skip_schema_validation = spec
        .switch("install.disableSchemaValidation")?
        .or(spec.switch("upgrade.disableSchemaValidation")?);
    if spec.switch("upgrade.force")?.is_some() {
        import.note(
            "spec.upgrade.force is not carried over; `onImmutableChange: Recreate` is the nearest",
        );
    }

    let skipped = spec.switch("install.skipCRDs")?.is_some()
        | (spec.text("install.crds")?.as_deref() == Some("Skip"));
    import.spec.crds = match spec.text("upgrade.crds")?.as_deref() {
        Some("CreateReplace") => None,
        None | Some("Skip") if skipped => Some(CrdPolicy::Skip),
        Some(_) => Some(CrdPolicy::CreateOnly),
        None => {
            import.note("Flux did not upgrade the chart's CRDs, while hrr does; see crds");
            None
        }
    };

    let retries =
        spec.take("upgrade.remediation.retries").as_i64().is_some_and(|retries| retries != 0);
    let remediates = spec.flag("upgrade.remediation.remediateLastFailure")?.unwrap_or(retries);
    if spec.text("upgrade.remediation.strategy")?.as_deref() == Some("uninstall") {
        import.note("spec.upgrade.remediation.strategy is not carried over: hrr never uninstalls after a failure");
    } else if remediates {
        import.spec.on_failure = Some(OnFailure::Rollback);
    }
    Ok(())
}

fn drift(import: &mut Import, spec: &mut Settings) -> Result<()> {
    match spec.text("driftDetection.mode")?.as_deref() {
        Some("enabled") => {}
        Some("warn") => import.drift().mode = Some(DriftMode::Report),
        Some(_) => import.drift().mode = Some(DriftMode::Disabled),
        None => import.note("Flux left drift alone, while hrr repairs it; see drift.mode"),
    }
    for mut rule in spec.list("driftDetection.ignore")? {
        let (kind, name, paths) =
            (rule.text("target.kind")?, rule.text("target.name")?, rule.texts("paths")?);
        if kind
            .iter()
            .chain(&name)
            .any(|text| text.contains(['*', '+', '?', '|', '(', '[', '^', '$']))
        {
            import.note(format!("{} is not carried over: its target is a pattern", rule.place));
            continue;
        }
        // To Flux the empty pointer is the whole object.
        let paths = Some(paths).filter(|paths| !paths.iter().any(String::is_empty));
        if paths.as_ref().is_none_or(|paths| !paths.is_empty()) {
            import.drift().ignore.get_or_insert_default().push(DriftIgnore { kind, name, paths });
        }
        rule.dismiss(&["target.group", "target.version"]);
        import.note_remaining(rule);
    }
    Ok(())
}
