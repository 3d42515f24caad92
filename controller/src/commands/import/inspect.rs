//! `--inspect`: learning an import's objects by fetching its chart and rendering it, with no cluster and no credentials.

use std::time::Duration;

use anyhow::Result;
use hrr_crd::{CrdPolicy, HelmRenderedRelease};
use hrr_objects::ObjectId;
use hrr_render::{Capabilities, KubeVersion, Offline, Request, Values};
use hrr_source::{Credentials, Fetched, Sources};
use serde_json::Value;

use super::resource::Import;
use crate::plan::location;

/// Fills in the import's objects. A failure is only noted: the resource is right without them.
pub async fn inspect(import: &mut Import, sources: &Sources) {
    let resource = import.resource();
    match objects(&resource, sources).await {
        Ok(objects) => {
            import.objects = objects;
            if !resource.values_from().is_empty() {
                import.note("the chart was inspected without the values in valuesFrom, which may add objects");
            }
        }
        Err(error) => import.note(format!("the chart could not be inspected: {error:#}")),
    }
}

async fn objects(resource: &HelmRenderedRelease, sources: &Sources) -> Result<Vec<Value>> {
    let request = hrr_source::Request {
        location: location(&resource.spec.source),
        credentials: Credentials::default(),
        value_files: resource.value_files().to_vec(),
        max_age: Duration::from_secs(600),
        tenant: String::new(),
    };
    render(resource, &sources.fetch(&request).await?)
}

fn render(resource: &HelmRenderedRelease, fetched: &Fetched) -> Result<Vec<Value>> {
    let spec = &resource.spec;
    let mut values = Values::default();
    for text in fetched
        .value_files
        .iter()
        .map(Vec::as_slice)
        .chain(spec.values.as_deref().map(str::as_bytes))
    {
        values.merge_yaml(text)?;
    }
    values.merge_json(spec.values_object.as_ref().unwrap_or(&Value::Null))?;
    let kube_version =
        spec.kube_version.as_deref().map(KubeVersion::parse).transpose()?.unwrap_or_default();
    let capabilities =
        Capabilities::offline(kube_version).with_extra(resource.api_versions().iter().cloned());
    let namespace = Some(resource.target_namespace()).filter(|namespace| !namespace.is_empty());
    let namespace = namespace.unwrap_or("default");
    let request = Request {
        serve_own_crds: true,
        skip_schema_validation: true,
        ..Request::install(resource.release_name(), namespace, &values, &capabilities)
    };
    let rendered = hrr_render::render(&fetched.chart, &request, &Offline)?;
    let hooks =
        rendered.hooks.iter().filter(|hook| hook.events.iter().any(|event| event != "test"));
    let mut objects = Vec::new();
    let templated = rendered.manifests.iter().chain(hooks.map(|hook| &hook.document));
    for text in rendered
        .crds
        .iter()
        .map(|file| file.text())
        .chain(templated.map(|document| &*document.text))
    {
        objects.extend(hrr_objects::parse(text)?);
    }
    objects.retain(|object| resource.crds() != CrdPolicy::Skip || !ObjectId::of(object).is_crd());
    Ok(objects)
}
