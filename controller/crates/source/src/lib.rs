//! Fetches charts from HTTP repositories, OCI registries and Git, and caches them.
//!
//! A fetch has two steps. A *listing* (an index, a tag list, a repository's refs) says what a version or branch means
//! now, and is cached for the request's `max_age`. The *content* that it names is cached for as long as there is room.
//! A warm fetch is a few hash lookups.
//!
//! Three rules hold for every kind of source, because each is enforced in one place:
//!
//! - Every request, redirects included, goes through `net`, which applies the address policy and the limits.
//! - `credentials` decides for each URL what may be sent to it.
//! - Whatever is cached is keyed by the credentials that fetched it (`context`).

mod artifact;
mod cache;
mod charts;
mod context;
mod credentials;
mod error;
mod gate;
mod git;
mod limits;
mod net;
mod oci;
mod path;
mod policy;
mod repository;
mod request;
mod versions;
mod yaml;

use std::sync::Arc;

use tokio::time::Instant;

pub use credentials::Credentials;
pub use error::{Error, ErrorKind};
pub use ipnet::IpNet;
pub use request::{Fetched, Location, Options, Proxies, Request};

use artifact::Artifact;
use cache::{Freshness, Loaded};
use context::{Context, Shared};

/// Fetches charts from every kind of source. Clones share their connections and caches.
#[derive(Clone)]
pub struct Sources {
    shared: Arc<Shared>,
}

impl Sources {
    /// Checks the options. Nothing is contacted until the first fetch.
    pub fn new(options: Options) -> Result<Sources, Error> {
        Ok(Sources { shared: Arc::new(Shared::new(options)?) })
    }

    /// The chart that the request means now, with its value files.
    ///
    /// Dropping the future is safe: a download that has begun goes on for whoever asks next.
    pub async fn fetch(&self, request: &Request) -> Result<Fetched, Error> {
        let asked = Instant::now();
        match self.attempt(request, Freshness::Within(request.max_age)).await {
            // What is missing from a cached listing may have been published since.
            Err(error) if error.may_be_outdated() => {
                self.attempt(request, Freshness::Since(asked)).await
            }
            result => result,
        }
    }

    /// The document that a values schema refers to. No credentials are sent for it.
    pub async fn schema(&self, url: &str) -> Result<Vec<u8>, Error> {
        let url = net::parse_url(url)?;
        self.shared.prefixes.check(&url)?;
        // No tenant is known here. With a queue for each URL, a slow one delays only the charts that refer to it.
        let freshness = Freshness::Within(limits::SCHEMA_AGE);
        let cx = Context::new(&self.shared, &Credentials::default(), &url, url.as_str(), freshness);
        let download = |cx: Context, _: Option<Arc<Vec<u8>>>| {
            let url = url.clone();
            async move {
                Ok(Loaded::expiring(
                    cx.get(&url).send().await?.success()?.bytes(limits::SCHEMA).await?,
                ))
            }
        };
        // An outage must not break the renders that worked before it.
        let document = cx
            .cached(url.as_str(), download)
            .await
            .or_else(|error| cx.peek(url.as_str()).ok_or(error))?;
        Ok(document.to_vec())
    }

    async fn attempt(&self, request: &Request, freshness: Freshness) -> Result<Fetched, Error> {
        let context = |url: &url::Url| {
            Context::new(&self.shared, &request.credentials, url, &request.tenant, freshness)
        };
        match &request.location {
            Location::Repository { url, chart, version } => {
                let url = net::parse_url(url)?;
                let cx = context(&url);
                let artifact = repository::resolve(&cx, &url, chart.trim(), given(version)).await?;
                packaged(&cx, &artifact, request).await
            }
            Location::Oci { url, version, digest, plain_http } => {
                let reference =
                    oci::Reference::parse(url, given(version), given(digest), *plain_http)?;
                let cx = context(reference.repository.served());
                self.shared.prefixes.check(reference.repository.url())?;
                let artifact = oci::resolve(&cx, &reference).await?;
                let fetched = packaged(&cx, &artifact, request).await?;
                reference.check_pinned_version(&fetched.chart.metadata().version)?;
                Ok(fetched)
            }
            Location::Git { url, revision, path } => {
                let url = git::parse_url(url)?;
                git::fetch(&context(&url), &url, given(revision), given(path), &request.value_files)
                    .await
            }
        }
    }
}

async fn packaged(cx: &Context, artifact: &Artifact, request: &Request) -> Result<Fetched, Error> {
    let parsed = artifact.chart(cx).await?;
    let value_file = |name: &String| {
        let inside = path::normalize(name).ok_or_else(|| {
            ErrorKind::Invalid.because(format!("value file {name:?} is outside the chart"))
        })?;
        let data = parsed.chart.file(&inside).map(<[u8]>::to_vec);
        data.ok_or_else(|| {
            ErrorKind::NotFound.because(format!("the chart has no value file {name:?}"))
        })
    };
    let mut value_files = Vec::new();
    for name in &request.value_files {
        value_files.push(value_file(name)?);
        check_value_files(&value_files)?;
    }
    Ok(Fetched {
        value_files,
        digest: artifact.manifest_digest().unwrap_or(parsed.digest).to_string(),
        content: parsed.digest.to_string(),
        chart: parsed.chart.clone(),
    })
}

fn check_value_files(files: &[Vec<u8>]) -> Result<(), Error> {
    limits::VALUE_FILES.check(files.iter().map(|file| file.len() as u64).sum())
}

/// An empty field means the same as an absent one.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
