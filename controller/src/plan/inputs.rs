//! What a render is given: the chart, and values from all four places in their order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hrr_crd::{HelmRenderedRelease, Source, ValuesFrom, ValuesKind, status};
use hrr_objects::ObjectId;
use hrr_objects::redact::Redactor;
use hrr_render::{Chart, Values};
use hrr_source::{Credentials, Fetched, Location, Request};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Release, digest};
use crate::cluster::{Target, kinds};
use crate::error::{Error, Result};

/// More would not fit in a record.
const MAX_REFERENCED_BYTES: usize = 5 << 20;

/// The contents of the Secrets and ConfigMaps that a resource names.
pub struct References {
    /// Without them the source is unavailable, which need not trouble a deployed release.
    credentials: Result<Credentials>,
    /// For each entry of `valuesFrom`, its data, unless that is optional and missing.
    values: Vec<Option<Vec<u8>>>,
}

impl References {
    /// The objects that a resource names.
    pub fn targets(release: &Release) -> Vec<Target> {
        let values = release.resource.values_from().iter().map(|from| values_target(release, from));
        values.chain(credentials_target(release)).collect()
    }

    /// Reads them as the release, and tells the redactor of everything secret.
    pub async fn read(release: &Release, redactor: &mut Redactor) -> Result<Self> {
        Self::read_with(release, &[], redactor).await
    }

    /// The same, as they will be once these objects are applied.
    pub async fn read_with(
        release: &Release,
        applied: &[Value],
        redactor: &mut Redactor,
    ) -> Result<Self> {
        let mut values = Vec::new();
        for from in release.resource.values_from() {
            let target = values_target(release, from);
            let data = match coming_data(release, applied, &target)
                .await?
                .map(|mut data| data.remove(from.key()))
            {
                Some(Some(data)) => Some(data),
                _ if from.optional() => None,
                Some(None) => {
                    return Err(Error::MissingValues(format!("key {} of {target}", from.key())));
                }
                None => return Err(Error::MissingValues(target.to_string())),
            };
            let bytes: usize = values.iter().chain([&data]).flatten().map(Vec::len).sum();
            if bytes > MAX_REFERENCED_BYTES {
                let limit =
                    format!("the data is larger than {} MiB in all", MAX_REFERENCED_BYTES >> 20);
                let cause = hrr_render::Error::Values(limit);
                return Err(Error::Values { origin: "spec.valuesFrom".into(), cause });
            }
            if let (ValuesKind::Secret, Some(data)) = (from.kind, &data) {
                let mut alone = Values::default();
                // The error comes up again, with its origin, when the values are merged.
                if merge_reference(&mut alone, from, data).is_ok() {
                    redactor.add_json(&alone.to_json());
                }
            }
            values.push(data);
        }
        let credentials = match credentials_target(release) {
            None => Ok(Credentials::default()),
            Some(target) => match coming_data(release, applied, &target).await? {
                Some(data) => Credentials::from_secret(&data).map_err(Error::from),
                None => Err(Error::MissingCredentials(Box::new(target.id))),
            },
        };
        credentials
            .iter()
            .flat_map(Credentials::secrets)
            .for_each(|secret| redactor.add(secret.as_bytes()));
        Ok(Self { credentials, values })
    }

    /// The request for the chart. An index or a branch may have been looked up as long as `max_age` ago.
    pub fn request(&self, release: &Release, max_age: Duration) -> Result<Request> {
        Ok(Request {
            location: location(&release.resource.spec.source),
            credentials: self.credentials.clone()?,
            value_files: release.resource.value_files().to_vec(),
            max_age,
            tenant: release.home().into(),
        })
    }

    /// A digest of all that decides on the chart and values and is known without the source.
    pub fn digest(&self, resource: &HelmRenderedRelease) -> String {
        let (spec, source) = (&resource.spec, &resource.spec.source);
        let settings = json!([
            [json!(source.repository), json!(source.oci), json!(source.git)],
            [
                json!(spec.value_files),
                json!(spec.values_from),
                json!(spec.values),
                json!(spec.values_object)
            ],
            render_settings(resource),
        ]);
        let data = self.values.iter().map(|data| data.as_deref().unwrap_or_default());
        digest([settings.to_string().as_bytes()].into_iter().chain(data))
    }
}

/// A chart and the user's values.
#[derive(Clone)]
pub struct Inputs {
    /// The chart.
    pub chart: Arc<Chart>,
    /// The chart, as status shows it.
    pub summary: status::Chart,
    /// The merged values.
    pub values: Values,
    /// The same, as a record holds them.
    pub config: Value,
    /// Equal for inputs that render alike in the same cluster. Not salted.
    pub digest: String,
}

impl Inputs {
    /// Merges the values as repeated `-f` flags would be.
    pub fn new(
        resource: &HelmRenderedRelease,
        references: &References,
        fetched: Fetched,
    ) -> Result<Self> {
        let from = |origin: String| move |cause| Error::Values { origin, cause };
        let mut values = Values::default();
        for (name, text) in resource.value_files().iter().zip(&fetched.value_files) {
            values.merge_yaml(text).map_err(from(format!("value file {name}")))?;
        }
        for (reference, data) in resource.values_from().iter().zip(&references.values) {
            let Some(data) = data else { continue };
            let origin =
                format!("key {} of {:?} {}", reference.key(), reference.kind, reference.name);
            merge_reference(&mut values, reference, data).map_err(from(origin))?;
        }
        if let Some(text) = &resource.spec.values {
            values.merge_yaml(text.as_bytes()).map_err(from("spec.values".into()))?;
        }
        let object = resource.values_object();
        if let Some(object) = object.map_err(|deep| hrr_render::Error::Values(deep.to_string()))? {
            values.merge_json(object).map_err(from("spec.valuesObject".into()))?;
        }
        let config = values.to_json();
        let metadata = fetched.chart.metadata();
        Ok(Self {
            digest: digest([
                fetched.content,
                config.to_string(),
                render_settings(resource).to_string(),
            ]),
            summary: status::Chart {
                name: metadata.name.clone(),
                version: metadata.version.clone(),
                app_version: metadata.app_version.clone(),
                digest: fetched.digest,
            },
            chart: fetched.chart,
            values,
            config,
        })
    }
}

fn render_settings(resource: &HelmRenderedRelease) -> Value {
    json!([resource.spec.kube_version, resource.api_versions()])
}

fn merge_reference(
    values: &mut Values,
    from: &ValuesFrom,
    data: &[u8],
) -> Result<(), hrr_render::Error> {
    match &from.target_path {
        Some(path) => values.set_text(path, data),
        None => values.merge_yaml(data),
    }
}

fn values_target(release: &Release, from: &ValuesFrom) -> Target {
    let kind = match from.kind {
        ValuesKind::Secret => &kinds::SECRET,
        ValuesKind::ConfigMap => &kinds::CONFIG_MAP,
    };
    kind.target(release.home(), &from.name)
}

fn credentials_target(release: &Release) -> Option<Target> {
    let secret = release.resource.spec.source.secret_ref.as_ref()?;
    Some(kinds::SECRET.target(release.home(), &secret.name))
}

type Data = BTreeMap<String, Vec<u8>>;

/// The data of a Secret or ConfigMap, if it exists.
pub(super) async fn read_data(release: &Release, target: &Target) -> Result<Option<Data>> {
    release.read(target).await?.map(|object| data_of(&object, target)).transpose()
}

/// The same, where an object among `applied` comes before the cluster's.
async fn coming_data(
    release: &Release,
    applied: &[Value],
    target: &Target,
) -> Result<Option<Data>> {
    let is_it = |object: &&Value| {
        let id = ObjectId::of(object);
        id == target.id || id == ObjectId { namespace: String::new(), ..target.id.clone() }
    };
    match applied.iter().rfind(is_it) {
        Some(object) => data_of(object, target).map(Some),
        None => read_data(release, target).await,
    }
}

fn data_of(object: &Value, target: &Target) -> Result<Data> {
    let parts = if target.kind == *kinds::SECRET {
        Secret::deserialize(object).map(|secret| (secret.data, secret.string_data))
    } else {
        ConfigMap::deserialize(object).map(|map| (map.binary_data, map.data))
    };
    // The parser's message may quote the data.
    let (binary, texts) = parts.map_err(|_| Error::Manifest(format!("{target} is malformed")))?;
    let binary = binary.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
    Ok(binary
        .chain(texts.into_iter().flatten().map(|(key, text)| (key, text.into_bytes())))
        .collect())
}

/// Where a source says that the chart is.
pub fn location(source: &Source) -> Location {
    if let Some(oci) = source.oci.clone() {
        let plain_http = oci.plain_http();
        return Location::Oci {
            url: oci.address(),
            version: oci.version,
            digest: oci.digest,
            plain_http,
        };
    }
    if let Some(git) = source.git.clone() {
        return Location::Git { url: git.url, revision: git.revision, path: git.path };
    }
    let repository = source.repository.clone().unwrap_or_default();
    Location::Repository {
        url: repository.url,
        chart: repository.chart,
        version: repository.version,
    }
}
