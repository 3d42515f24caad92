//! OCI registries: from a version or range to a tag, from a tag to a manifest, from a manifest to the chart's layer.

mod auth;
mod reference;

use std::sync::Arc;

use hrr_render::semver::{Range, Version};
use reqwest::{Method, StatusCode, header};
use serde::Deserialize;

use crate::artifact::Artifact;
use crate::cache::{Loaded, Weigh};
use crate::charts::Digest;
use crate::context::Context;
use crate::net::{self, Response, shown};
use crate::versions::{self, Versions};
use crate::{Error, ErrorKind, limits};
use reference::tag_of;
pub(crate) use reference::{Reference, Repository, api_host};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json";
const CHART_LAYER_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const DIGEST_HEADER: &str = "docker-content-digest";
/// How many members of an image index are searched for a chart.
const INDEX_MEMBERS: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Manifest {
    pub digest: Digest,
    /// The digest of the layer that is the chart's archive.
    pub chart: Digest,
}

impl Weigh for Manifest {
    fn weight(&self) -> usize {
        size_of::<Manifest>()
    }
}

/// The tags that are versions.
struct Tags {
    versions: Versions,
    /// The newest few versions, for messages.
    newest: String,
}

impl Weigh for Tags {
    fn weight(&self) -> usize {
        self.versions.bytes()
    }
}

/// A manifest or an image index.
#[derive(Deserialize)]
struct Document {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
}

pub(crate) async fn resolve(cx: &Context, reference: &Reference) -> Result<Artifact, Error> {
    let repository = &reference.repository;
    let wanted = reference.version.as_deref();
    // As in Helm, what reads as a version is a tag even if it could be a range, like `1.2`.
    let is_tag = |text: &&str| Version::parse(text).is_ok() || Range::parse(text).is_err();
    let manifest = match (reference.digest, wanted.filter(is_tag).and_then(tag_of)) {
        (Some(digest), _) => repository.manifest(cx, digest.to_string()).await?,
        (None, Some(tag)) => match repository.manifest(cx, tag).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(repository.explain(cx, error).await);
            }
            found => found?,
        },
        (None, None) => {
            let tags = repository.tags(cx).await?;
            let pick = tags.versions.pick(cx, wanted).await;
            let pick = pick.map_err(|error| error.within(shown(repository.url())))?;
            repository.manifest(cx, pick.version.replace('+', "_")).await?
        }
    };
    Ok(Artifact::Layer { repository: repository.clone(), manifest: *manifest })
}

impl Repository {
    pub async fn blob(&self, cx: &Context, digest: Digest) -> Result<Response, Error> {
        self.send(cx, Method::GET, &self.endpoint(&format!("blobs/{digest}")), "*/*").await
    }

    /// Adds the versions that do exist to the error for one that does not.
    async fn explain(&self, cx: &Context, missing: Error) -> Error {
        match self.tags(cx).await {
            Ok(tags) => {
                ErrorKind::NotFound.because(format!("{missing}; available: {}", tags.newest))
            }
            Err(_) => missing,
        }
    }

    async fn manifest(&self, cx: &Context, name: String) -> Result<Arc<Manifest>, Error> {
        let key = format!("{} {name}", self.served());
        cx.cached(&key, |cx, previous| self.clone().load_manifest(cx, name, previous)).await
    }

    async fn load_manifest(
        self,
        cx: Context,
        name: String,
        previous: Option<Arc<Manifest>>,
    ) -> Result<Loaded<Manifest>, Error> {
        let pinned = Digest::parse(&name).filter(|_| name.contains(':'));
        // Registries count a GET of a manifest against their pull limits, but not a HEAD.
        if let Some(previous) = previous {
            let head = self
                .send(
                    &cx,
                    Method::HEAD,
                    &self.endpoint(&format!("manifests/{name}")),
                    MANIFEST_TYPES,
                )
                .await?;
            if head.status() == StatusCode::TOO_MANY_REQUESTS {
                head.success()?;
            } else if head.status().is_success()
                && head.header(DIGEST_HEADER).and_then(Digest::parse) == Some(previous.digest)
            {
                return Ok(Loaded::expiring(previous));
            }
        }
        let (digest, document) = self.document(&cx, &name, pinned).await?;
        let mut chart = document.chart_layer();
        for member in document
            .manifests
            .iter()
            .flatten()
            .filter_map(|member| Digest::parse(&member.digest))
            .take(INDEX_MEMBERS)
        {
            if chart.is_none() {
                chart =
                    self.document(&cx, &member.to_string(), Some(member)).await?.1.chart_layer();
            }
        }
        let not_a_chart =
            || format!("{} {name} is not a Helm chart: it has no chart layer", shown(self.url()));
        let chart = chart.ok_or_else(|| ErrorKind::Malformed.because(not_a_chart()))?;
        Ok(Loaded { value: Arc::new(Manifest { digest, chart }), expires: pinned.is_none() })
    }

    async fn document(
        &self,
        cx: &Context,
        name: &str,
        pinned: Option<Digest>,
    ) -> Result<(Digest, Document), Error> {
        let url = self.endpoint(&format!("manifests/{name}"));
        let response = self.send(cx, Method::GET, &url, MANIFEST_TYPES).await?.success()?;
        let expected = pinned.or_else(|| Digest::parse(response.header(DIGEST_HEADER)?));
        let body = response.bytes(limits::MANIFEST).await?;
        let job = cx.compute(move |_| {
            let digest = Digest::of(&body);
            expected.map_or(Ok(()), |expected| digest.verify(expected))?;
            let document = serde_json::from_slice(&body);
            Ok((digest, document.map_err(|_| ErrorKind::Malformed.because("not an OCI manifest"))?))
        });
        job.await.map_err(|error| error.within(shown(&url)))
    }

    async fn tags(&self, cx: &Context) -> Result<Arc<Tags>, Error> {
        let load = |cx: Context, _| {
            let repository = self.clone();
            async move {
                let slow =
                    || format!("{}: listing the tags took too long", shown(repository.url()));
                let tags = tokio::time::timeout(cx.shared.timeout, repository.list_tags(&cx)).await;
                tags.map_err(|_| ErrorKind::Unavailable.because(slow()))?.map(Loaded::expiring)
            }
        };
        cx.cached(self.served().as_str(), load).await
    }

    async fn list_tags(&self, cx: &Context) -> Result<Tags, Error> {
        let (mut list, mut bytes) = (String::new(), 0);
        let mut url = self.endpoint("tags/list");
        for _ in 0..limits::TAG_PAGES {
            let response = self.send(cx, Method::GET, &url, "application/json").await?.success()?;
            let next =
                response.header(header::LINK).and_then(next_page).map(|link| net::join(&url, link));
            let body = response.bytes(limits::TAGS).await?;
            bytes += body.len() as u64;
            let job =
                cx.compute(move |_| limits::TAGS.check(bytes).and_then(|()| versions_in(&body)));
            list += &job.await.map_err(|error| error.within(shown(&url)))?;
            let Some(next) = next.transpose()? else {
                let finish = move |_: &_| {
                    Ok(Tags { versions: Versions::new(&list), newest: versions::newest_of(&list) })
                };
                return cx.compute(finish).await;
            };
            // Only the position is taken from the link, so the registry's token goes nowhere else.
            url.set_query(next.query());
        }
        let message =
            format!("{}: more than {} pages of tags", shown(self.url()), limits::TAG_PAGES);
        Err(ErrorKind::TooLarge.because(message))
    }
}

impl Document {
    fn chart_layer(&self) -> Option<Digest> {
        let mut layers = self.layers.iter().flatten();
        Digest::parse(
            &layers.rfind(|layer| CHART_LAYER_TYPES.contains(&layer.media_type.as_str()))?.digest,
        )
    }
}

/// The tags that Helm considers for a range: those that are strict versions once `_` is read as `+`.
fn versions_in(page: &[u8]) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Page {
        tags: Option<Vec<String>>,
    }
    let page: Page = serde_json::from_slice(page)
        .map_err(|_| ErrorKind::Malformed.because("not a list of tags"))?;
    let tags = page.tags.into_iter().flatten().map(|tag| tag.replace('_', "+"));
    Ok(tags.filter(|version| versions::is_strict(version)).map(|version| version + " ").collect())
}

/// The target of `<...>; rel="next"` in a `Link` header.
fn next_page(header: &str) -> Option<&str> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains("next")).map(|(target, _)| target)
}
