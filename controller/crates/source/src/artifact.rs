//! A packaged chart that a listing has named, and its download.

use std::io::Read;
use std::sync::Arc;

use url::Url;

use crate::cache::{Loaded, Weigh};
use crate::charts::{Digest, Parsed};
use crate::context::Context;
use crate::net::shown;
use crate::{Error, limits, oci};

#[derive(Clone)]
pub(crate) enum Artifact {
    /// A link in an index, which may or may not give a digest.
    Link { url: Url, digest: Option<Digest> },
    /// The chart layer of an OCI manifest.
    Layer { repository: oci::Repository, manifest: oci::Manifest },
}

impl Artifact {
    pub fn manifest_digest(&self) -> Option<Digest> {
        match self {
            Artifact::Link { .. } => None,
            Artifact::Layer { manifest, .. } => Some(manifest.digest),
        }
    }

    /// The parsed chart. Its archive is not kept.
    pub async fn chart(&self, cx: &Context) -> Result<Arc<Parsed>, Error> {
        self.load(cx, |cx, archive, digest| cx.shared.charts.of_archive(&archive, digest)).await
    }

    /// The archive, to be placed in another chart.
    pub async fn archive(&self, cx: &Context) -> Result<Arc<Vec<u8>>, Error> {
        self.load(cx, |_, archive, _| Ok(Arc::new(archive))).await
    }

    fn identity(&self) -> (&Url, Option<Digest>) {
        match self {
            Artifact::Link { url, digest } => (url, *digest),
            Artifact::Layer { repository, manifest } => (repository.url(), Some(manifest.chart)),
        }
    }

    async fn load<V: Weigh>(
        &self,
        cx: &Context,
        convert: impl FnOnce(&Context, Vec<u8>, Digest) -> Result<Arc<V>, Error> + Send + 'static,
    ) -> Result<Arc<V>, Error> {
        let (url, expected) = self.identity();
        let name = expected.map_or_else(|| url.to_string(), |digest| format!("{url} {digest}"));
        let download = |cx: Context, _| {
            let (artifact, shown) = (self.clone(), shown(url));
            async move {
                let response = match &artifact {
                    Artifact::Link { url, .. } => {
                        cx.get(url)
                            .accept("application/gzip,application/octet-stream")
                            .send()
                            .await?
                    }
                    Artifact::Layer { repository, manifest } => {
                        repository.blob(&cx, manifest.chart).await?
                    }
                };
                // The archive stays on disk while it waits for a thread, so that many downloads at once take little
                // memory.
                let mut spool = response.success()?.spool(limits::ARCHIVE).await?;
                let owner = cx.clone();
                let job = cx.compute(move |_| {
                    let mut archive = Vec::new();
                    spool.read_to_end(&mut archive).map_err(Error::temporary_file)?;
                    let digest = Digest::of(&archive);
                    expected.map_or(Ok(()), |expected| digest.verify(expected))?;
                    convert(&owner, archive, digest)
                });
                Ok(Loaded {
                    value: job.await.map_err(|error| error.within(shown))?,
                    expires: expected.is_none(),
                })
            }
        };
        cx.cached(&name, download).await
    }
}
