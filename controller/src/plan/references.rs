//! The Secrets and ConfigMaps that a resource names, and the request for its chart.

use std::time::Duration;

use hrr_crd::{HelmRenderedRelease, Source};
use hrr_desired::{Data, ReferencedValues, data_of};
use hrr_objects::redact::Redactor;
use hrr_objects::{ObjectId, Target, kinds};
use hrr_source::{Credentials, Location, Request};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::helm::Release;

/// The contents of the Secrets and ConfigMaps that a resource names.
pub struct References {
    /// An error here makes the source unavailable, which need not trouble a deployed release.
    credentials: Result<Credentials>,
    /// What `valuesFrom` names.
    pub values: ReferencedValues,
}

impl References {
    /// The objects that a resource names.
    pub fn targets(resource: &HelmRenderedRelease) -> Vec<Target> {
        let values =
            resource.values_from().iter().map(|from| ReferencedValues::target(resource, from));
        values.chain(credentials_target(resource)).collect()
    }

    /// Reads them as the release, and tells the redactor of everything secret. An object among `applied` is taken in
    /// place of the cluster's.
    pub async fn read(
        release: &Release,
        applied: &[Value],
        redactor: &mut Redactor,
    ) -> Result<Self> {
        let mut values = ReferencedValues::default();
        for from in release.resource.values_from() {
            let target = ReferencedValues::target(&release.resource, from);
            values.push(from, &target, read_data(release, applied, &target).await?, redactor)?;
        }
        let credentials = match credentials_target(&release.resource) {
            None => Ok(Credentials::default()),
            Some(target) => match read_data(release, applied, &target).await? {
                Some(data) => Credentials::from_secret(&data).map_err(Error::from),
                None => Err(Error::MissingCredentials(Box::new(target.id))),
            },
        };
        let references = Self { credentials, values };
        references.source_secrets().iter().for_each(|secret| redactor.add(secret.as_bytes()));
        Ok(references)
    }

    /// The secret parts of the source's credentials.
    pub fn source_secrets(&self) -> Vec<String> {
        self.credentials.as_ref().map(Credentials::secrets).unwrap_or_default()
    }

    /// The request for the chart. An index or a branch may have been looked up as long as `max_age` ago.
    pub fn request(&self, resource: &HelmRenderedRelease, max_age: Duration) -> Result<Request> {
        Ok(Request {
            location: location(&resource.spec.source),
            credentials: self.credentials.clone()?,
            value_files: resource.value_files().to_vec(),
            max_age,
            tenant: resource.home().into(),
        })
    }
}

fn credentials_target(resource: &HelmRenderedRelease) -> Option<Target> {
    let secret = resource.spec.source.secret_ref.as_ref()?;
    Some(kinds::SECRET.target(resource.home(), &secret.name))
}

async fn read_data(release: &Release, applied: &[Value], target: &Target) -> Result<Option<Data>> {
    let is_it = |object: &&Value| {
        let id = ObjectId::of(object);
        id == target.id || id == ObjectId { namespace: String::new(), ..target.id.clone() }
    };
    match applied.iter().rfind(is_it) {
        Some(object) => Ok(Some(data_of(object, target)?)),
        None => release.read_data(target).await,
    }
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
