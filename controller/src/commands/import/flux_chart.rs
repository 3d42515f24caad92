//! The chart of a Flux HelmRelease, which is spread over the release and one or two source objects.

use std::collections::HashMap;

use anyhow::{Result, bail};
use hrr_crd::SecretRef;
use hrr_objects::ObjectId;
use serde_json::Value;

use super::{resource::Import, settings::Settings, source::tidy};

/// Flux's sources in the input, by kind and name, and then by namespace.
pub struct Sources<'a>(HashMap<(String, String), HashMap<String, Vec<&'a Value>>>);

impl<'a> Sources<'a> {
    pub fn among(documents: &'a [Value]) -> Self {
        let mut sources: HashMap<_, HashMap<_, Vec<_>>> = HashMap::new();
        for document in documents {
            let ObjectId { group, kind, namespace, name } = ObjectId::of(document);
            if group == "source.toolkit.fluxcd.io" {
                sources
                    .entry((kind, name))
                    .or_default()
                    .entry(namespace)
                    .or_default()
                    .push(document);
            }
        }
        Self(sources)
    }

    /// The source that `reference` names, as seen from namespace `from`. Files often leave namespaces to Kustomize, so
    /// a missing one matches any, as long as only one source does.
    fn find(&self, mut reference: Settings, from: &str) -> Result<(ObjectId, Settings)> {
        let (kind, name) = (reference.required("kind")?, reference.required("name")?);
        let namespace = reference.text("namespace")?.unwrap_or_else(|| from.into());
        let named = self.0.get(&(kind.clone(), name.clone()));
        let within = |namespace: &str| named?.get(namespace).cloned();
        let found = within(&namespace).or_else(|| match namespace.as_str() {
            "" => Some(named?.values().flatten().copied().collect()),
            _ => within(""),
        });
        let wanted = ObjectId { group: String::new(), kind, namespace, name };
        match found.unwrap_or_default().as_slice() {
            [] => bail!("its source, {wanted}, is not in the input: add that with another -f"),
            [source, rest @ ..] if rest.iter().all(|other| other["spec"] == source["spec"]) => {
                let settings = Settings::new(&format!("{wanted}: spec"), &source["spec"]);
                Ok((wanted, settings))
            }
            _ => bail!("the input has several sources that could be {wanted}"),
        }
    }
}

pub fn convert(import: &mut Import, spec: &mut Settings, sources: &Sources) -> Result<()> {
    let (mut chart, mut from) = (spec.part("chart.spec"), import.namespace.clone());
    if spec.has("chartRef") {
        let (id, mut source) = sources.find(spec.part("chartRef"), &from)?;
        if id.kind == "OCIRepository" {
            let references =
                [source.text("ref.digest")?, source.text("ref.semver")?, source.text("ref.tag")?];
            let reference = references.into_iter().flatten().next().filter(|tag| tag != "latest");
            if reference.is_none() {
                import.warn("it follows the tag `latest`, and hrr the newest stable version");
            }
            import.use_oci(&source.required("url")?, reference)?;
            import.warn("Flux adds the digest to the chart's version and hrr does not, so pods labelled with it restart");
            source.dismiss(&["layerSelector"]);
            return access(import, &id, source);
        }
        chart = source;
        from = id.namespace;
    }
    let (name, version) = (chart.required("chart")?, chart.text("version")?);
    let (id, mut source) = sources.find(chart.part("sourceRef"), &from)?;
    let by_revision = chart.text("reconcileStrategy")?.as_deref() == Some("Revision");
    let mut files: Vec<String> =
        chart.text("valuesFile")?.into_iter().chain(chart.texts("valuesFiles")?).collect();
    let mut defaults = "values.yaml".to_owned();
    match id.kind.as_str() {
        "HelmRepository" => {
            import.use_chart(&source.required("url")?, &name, version)?;
            files = files.iter().map(|file| tidy(file).into()).collect();
        }
        "GitRepository" => {
            let revision = git_revision(import, &mut source)?;
            import.use_git(&source.required("url")?, revision, &name)?;
            files = files.iter().map(|file| format!("/{}", tidy(file))).collect();
            defaults = format!("/{}", tidy(&format!("{}/values.yaml", tidy(&name))));
            if by_revision {
                import.warn("Flux adds the commit to the chart's version and hrr does not, so pods labelled with it restart");
            } else {
                import.warn("Flux deploys this chart only when its version changes, and hrr whenever its content does");
            }
        }
        _ => bail!("its source is {id}; hrr reads chart repositories, OCI registries and Git"),
    }
    if files.first() == Some(&defaults) {
        files.remove(0);
    } else if !files.is_empty() {
        import.warn(format!(
            "{} replaced the chart's values.yaml, and now goes on top of it",
            chart.name("valuesFiles")
        ));
    }
    import.spec.value_files = Some(files).filter(|files| !files.is_empty());
    chart.dismiss(&["interval"]);
    import.warn_remaining(chart);
    access(import, &id, source)
}

fn git_revision(import: &mut Import, source: &mut Settings) -> Result<Option<String>> {
    let [commit, name, range, tag, branch] =
        ["commit", "name", "semver", "tag", "branch"].map(|key| source.text(&format!("ref.{key}")));
    let (exact, range) = (commit?.or(name?), range?);
    if exact.is_none() && range.is_some() {
        import.warn(format!(
            "{} is not carried over: set source.git.revision to a tag",
            source.name("ref.semver")
        ));
        return Ok(None);
    }
    Ok(exact.or(tag?).or(branch?).or_else(|| Some("master".into())))
}

/// What all kinds of source have in common.
fn access(import: &mut Import, id: &ObjectId, mut source: Settings) -> Result<()> {
    let secrets: Vec<String> = source
        .text("secretRef.name")?
        .into_iter()
        .chain(source.text("certSecretRef.name")?)
        .collect();
    if let [first, second] = secrets.as_slice()
        && first != second
    {
        import.note(format!("a source has one Secret: add the keys of Secret {second} to {first}"));
    }
    if let Some(name) = secrets.into_iter().next() {
        if id.namespace != import.namespace {
            import.note(format!(
                "copy Secret {name} from namespace {} to the resource's",
                id.namespace
            ));
        }
        import.spec.source.secret_ref = Some(SecretRef { name });
    }
    if let Some(oci) = &mut import.spec.source.oci {
        oci.plain_http = source.switch("insecure")?;
    }
    if let Some(provider) = source.text("provider")?.filter(|provider| provider != "generic") {
        import.note(format!(
            "the login through {provider} is not carried over: name credentials in source.secretRef"
        ));
    }
    import.spec.source.interval = source.text("interval")?;
    source.dismiss(&["type", "timeout"]);
    for path in ["verify", "suspend", "include", "recurseSubmodules", "ref"] {
        import.warn_remaining(source.part(path));
    }
    import.note_remaining(source);
    Ok(())
}
