//! The chart of a Flux HelmRelease, which is spread over the release and one or two source objects.

use std::collections::HashMap;

use anyhow::{Result, bail};
use hrr_crd::SecretRef;
use hrr_objects::ObjectId;
use serde_json::Value;

use super::{draft::Draft, settings::Settings, source::tidy};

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

pub fn convert(draft: &mut Draft, spec: &mut Settings, sources: &Sources) -> Result<()> {
    let (mut chart, mut from) = (spec.part("chart.spec"), draft.namespace.clone());
    if spec.has("chartRef") {
        let (id, mut source) = sources.find(spec.part("chartRef"), &from)?;
        if id.kind == "OCIRepository" {
            let references =
                [source.text("ref.digest")?, source.text("ref.semver")?, source.text("ref.tag")?];
            let reference = references.into_iter().flatten().next().filter(|tag| tag != "latest");
            if reference.is_none() {
                draft.hold("it follows the tag `latest`, and hrr the newest stable version");
            }
            draft.use_oci(&source.required("url")?, reference)?;
            draft.hold("Flux adds the digest to the chart's version and hrr does not, so pods labelled with it restart");
            source.dismiss(&["layerSelector"]);
            return access(draft, &id, source);
        }
        (chart, from) = (source, id.namespace);
    }
    let (name, version) = (chart.required("chart")?, chart.text("version")?);
    let (id, mut source) = sources.find(chart.part("sourceRef"), &from)?;
    let by_revision = chart.text("reconcileStrategy")?.as_deref() == Some("Revision");
    let mut files: Vec<String> =
        chart.text("valuesFile")?.into_iter().chain(chart.texts("valuesFiles")?).collect();
    let mut defaults = "values.yaml".to_owned();
    match id.kind.as_str() {
        "HelmRepository" => {
            draft.use_chart(&source.required("url")?, &name, version)?;
            files = files.iter().map(|file| tidy(file).into()).collect();
        }
        "GitRepository" => {
            let revision = git_revision(draft, &mut source)?;
            draft.use_git(&source.required("url")?, revision, &name)?;
            files = files.iter().map(|file| format!("/{}", tidy(file))).collect();
            defaults = format!("/{}", tidy(&format!("{}/values.yaml", tidy(&name))));
            if by_revision {
                draft.hold("Flux adds the commit to the chart's version and hrr does not, so pods labelled with it restart");
            } else {
                draft.hold("Flux deploys this chart only when its version changes, and hrr whenever its content does");
            }
        }
        _ => bail!("its source is {id}; hrr reads chart repositories, OCI registries and Git"),
    }
    if files.first() == Some(&defaults) {
        files.remove(0);
    } else if !files.is_empty() {
        draft.hold(format!(
            "{} replaced the chart's values.yaml, and now goes on top of it",
            chart.name("valuesFiles")
        ));
    }
    draft.spec.value_files = Some(files).filter(|files| !files.is_empty());
    chart.dismiss(&["interval"]);
    draft.hold_remaining(chart);
    access(draft, &id, source)
}

fn git_revision(draft: &mut Draft, source: &mut Settings) -> Result<Option<String>> {
    let [commit, name, range, tag, branch] =
        ["commit", "name", "semver", "tag", "branch"].map(|key| source.text(&format!("ref.{key}")));
    let (exact, range) = (commit?.or(name?), range?);
    if exact.is_none() && range.is_some() {
        draft.hold(format!(
            "{} is not carried over: set source.git.revision to a tag",
            source.name("ref.semver")
        ));
        return Ok(None);
    }
    Ok(exact.or(tag?).or(branch?).or_else(|| Some("master".into())))
}

/// What all kinds of source have in common.
fn access(draft: &mut Draft, id: &ObjectId, mut source: Settings) -> Result<()> {
    let secrets: Vec<String> = source
        .text("secretRef.name")?
        .into_iter()
        .chain(source.text("certSecretRef.name")?)
        .collect();
    if let [first, second] = secrets.as_slice()
        && first != second
    {
        draft.note(format!("a source has one Secret: add the keys of Secret {second} to {first}"));
    }
    if let Some(name) = secrets.into_iter().next() {
        if id.namespace != draft.namespace {
            draft.note(format!(
                "copy Secret {name} from namespace {} to the resource's",
                id.namespace
            ));
        }
        draft.spec.source.secret_ref = Some(SecretRef { name });
    }
    if let Some(oci) = &mut draft.spec.source.oci {
        oci.plain_http = source.switch("insecure")?;
    }
    if let Some(provider) = source.text("provider")?.filter(|provider| provider != "generic") {
        draft.note(format!(
            "the login through {provider} is not carried over: name credentials in source.secretRef"
        ));
    }
    draft.spec.source.interval = source.text("interval")?;
    source.dismiss(&["type", "timeout"]);
    for path in ["verify", "suspend", "include", "recurseSubmodules", "ref"] {
        draft.hold_remaining(source.part(path));
    }
    draft.note_remaining(source);
    Ok(())
}
