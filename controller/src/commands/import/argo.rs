//! From an Argo CD Application: one resource for each of its sources that is a chart.

use anyhow::{Result, ensure};
use hrr_crd::{CrdPolicy, DriftIgnore, DriftMode};
use hrr_objects::items;
use serde_json::{Value, json};

use super::argo_values::{self, Context, Repository};
use super::{resource::Import, settings::Settings};

/// Sync options that ask for what hrr does anyway.
const USUAL_OPTIONS: [&str; 6] = [
    "ApplyOutOfSyncOnly=true",
    "CreateNamespace=false",
    "PruneLast=true",
    "RespectIgnoreDifferences=true",
    "ServerSideApply=true",
    "SkipDryRunOnMissingResource=true",
];

pub fn convert(application: &Value, default_namespace: &str) -> Result<Vec<Import>> {
    let mut base = Import::of(application)?;
    let mut spec = Settings::new("spec", &application["spec"]);
    base.namespace =
        spec.text("destination.namespace")?.unwrap_or_else(|| default_namespace.into());
    let project = spec.text("project")?.unwrap_or_default();

    // `sources` overrides `source`.
    let (single, mut sources) = (spec.part("source"), spec.list("sources")?);
    let mut kinds = application["status"]["sourceTypes"].clone();
    let is_single = sources.is_empty();
    if is_single {
        sources.push(single);
        kinds = json!([application["status"]["sourceType"]]);
    }
    let (mut charts, mut context) = (Vec::new(), Context { project, ..Context::default() });
    for (index, mut source) in sources.into_iter().enumerate() {
        let repository = Repository {
            url: source.required("repoURL")?,
            revision: source.text("targetRevision")?,
        };
        let reference = source.text("ref")?;
        let only_lends_files = reference.is_some() && !source.has("path") && !source.has("chart");
        context.references.extend(reference.map(|name| (name, repository.clone())));
        if only_lends_files {
            continue;
        }
        if is_chart(&source, kinds[index].as_str(), is_single) {
            charts.push((source, repository));
        } else {
            base.note(format!("{} is not a chart: it stays with Argo CD", source.place));
        }
    }
    ensure!(!charts.is_empty(), "it deploys no Helm chart");

    destination(&mut base, &mut spec)?;
    sync_policy(&mut base, &mut spec)?;
    ignored_differences(&mut base, &mut spec)?;
    base.note_remaining(spec);
    hand_over(&mut base, application);

    let several = charts.len() > 1;
    let mut imports: Vec<Import> = Vec::new();
    for (source, repository) in charts {
        let mut import = base.clone();
        context.application = base.name.clone();
        context.namespace = base.namespace.clone();
        chart(&mut import, source, repository, &mut context, several)?;
        let release = |import: &Import| {
            (
                import.namespace.clone(),
                import.spec.release_name.clone().unwrap_or(import.name.clone()),
            )
        };
        if imports.iter().any(|other| release(other) == release(&import)) {
            import.warn("another of its charts has the same release name: change releaseName, which may rename objects");
        }
        imports.push(import);
    }
    Ok(imports)
}

/// Whether a source is a chart. Argo CD looks for Chart.yaml, and says so in the status if there is one. Beside other
/// sources, a bare folder is far more often plain manifests.
fn is_chart(source: &Settings, detected: Option<&str>, is_single: bool) -> bool {
    let other_tool = ["directory", "kustomize", "plugin"].iter().any(|tool| source.has(tool));
    source.has("chart")
        || source.has("helm")
        || detected.map_or(is_single && !other_tool, |kind| kind == "Helm")
}

fn chart(
    import: &mut Import,
    mut source: Settings,
    repository: Repository,
    context: &mut Context,
    several: bool,
) -> Result<()> {
    let (chart, folder) = (source.text("chart")?, source.text("path")?.unwrap_or_default());
    let (url, revision) = (repository.url.as_str(), repository.revision.clone());
    match &chart {
        Some(chart) => import.use_chart(url, chart, revision)?,
        None if url.starts_with("oci://") => import.use_oci(url, revision)?,
        None => {
            import.use_git(url, revision, &folder)?;
            import.note("hrr does not read .argocd-source*.yaml: if the chart's folder has one, move its parameters to the values");
        }
    }
    let release = source.text("helm.releaseName")?;
    if several {
        let part = chart
            .as_deref()
            .unwrap_or(&folder)
            .rsplit('/')
            .find(|part| !matches!(*part, "" | "."))
            .unwrap_or("chart");
        let part = part.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        import.name = release.clone().unwrap_or_else(|| format!("{}-{part}", import.name));
        import.origin += &format!(", {}", source.place);
        // The status does not say which object comes from which source.
        import.objects.clear();
    }
    import.name_release(release.unwrap_or_else(|| context.application.clone()));
    if let Some(namespace) = source.text("helm.namespace")? {
        if namespace != import.namespace && !import.namespace.is_empty() {
            import.warn(format!(
                "objects that name no namespace go to {namespace}, where Argo CD used {}",
                import.namespace
            ));
        }
        import.namespace = namespace;
    }
    import.spec.kube_version = source.text("helm.kubeVersion")?;
    import.spec.api_versions =
        Some(source.texts("helm.apiVersions")?).filter(|versions| !versions.is_empty());
    import.spec.crds = source.switch("helm.skipCrds")?.map(|_| CrdPolicy::Skip);
    import.spec.skip_schema_validation = source.switch("helm.skipSchemaValidation")?;
    if source.switch("helm.passCredentials")?.is_some() {
        import.note(format!(
            "{} is not carried over: credentials go only to the repository's host",
            source.name("helm.passCredentials")
        ));
    }
    // Test hooks run only under `helm test`.
    source.dismiss(&["name", "helm.version", "helm.skipTests"]);
    context.repository = repository;
    context.folder = folder;
    argo_values::convert(import, &mut source, context)?;
    import.warn_remaining(source);
    Ok(())
}

fn destination(import: &mut Import, spec: &mut Settings) -> Result<()> {
    let local = ["https://kubernetes.default.svc", "in-cluster"];
    for path in ["destination.server", "destination.name"] {
        if spec.text(path)?.is_some_and(|cluster| !local.contains(&cluster.trim_end_matches('/'))) {
            import.warn(format!(
                "{} names another cluster: apply the resource there",
                spec.name(path)
            ));
        }
    }
    Ok(())
}

fn sync_policy(import: &mut Import, spec: &mut Settings) -> Result<()> {
    let automated = spec.has("syncPolicy.automated")
        && spec.flag("syncPolicy.automated.enabled")? != Some(false);
    if !automated {
        import.note("it is synced by hand, while hrr deploys and repairs at once; see approval and drift.mode");
    }
    if spec.flag("syncPolicy.automated.selfHeal")? != Some(true) && automated {
        import.drift().mode = Some(DriftMode::Report);
    }
    if spec.flag("syncPolicy.automated.prune")? != Some(true) && automated {
        import.note("it does not prune, while hrr deletes what an upgrade drops, as Helm does");
    }
    for option in spec.texts("syncPolicy.syncOptions")? {
        if option == "CreateNamespace=true" {
            import.note("CreateNamespace is not carried over: the resource lives in that namespace, so it must exist");
        } else if !USUAL_OPTIONS.contains(&option.as_str()) {
            import.note(format!("sync option {option} is not carried over"));
        }
    }
    Ok(())
}

fn ignored_differences(import: &mut Import, spec: &mut Settings) -> Result<()> {
    for mut rule in spec.list("ignoreDifferences")? {
        let kind = rule.text("kind")?.filter(|kind| kind != "*");
        let (name, paths) = (rule.text("name")?, rule.texts("jsonPointers")?);
        if kind.as_deref() == Some("Secret") {
            import.warn("ignoreDifferences covers a Secret: if the chart generates its data, hrr may replace that now or at an upgrade, so put the present value in the values");
        }
        // With no paths, the rule would cover the whole object.
        if !paths.is_empty() {
            import.drift().ignore.get_or_insert_default().push(DriftIgnore {
                kind,
                name,
                paths: Some(paths),
            });
        }
        rule.dismiss(&["group"]);
        import.note_remaining(rule);
    }
    Ok(())
}

fn hand_over(import: &mut Import, application: &Value) {
    if application["status"]["sync"]["status"] == "OutOfSync" {
        import.warn("it is OutOfSync, so hrr would deploy what Argo CD has not");
    }
    for object in items(&application["status"]["resources"]) {
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        import.add_identity(text("group"), text("kind"), text("namespace"), text("name"));
    }
    import.spec.take_ownership = Some(true);
    import.note("takeOwnership is set, as Argo CD's objects belong to no release; remove it once the resource is ready");
    let finalizers = items(&application["metadata"]["finalizers"]);
    import.note(if finalizers.iter().filter_map(Value::as_str).any(|name| name.contains(".argocd.argoproj.io")) {
        "first remove the Application's finalizers, or deleting it deletes the objects; then delete it"
    } else {
        "first delete the Application without its objects: kubectl delete, or argocd app delete --cascade=false"
    });
}
