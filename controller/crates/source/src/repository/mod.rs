//! HTTP chart repositories: an `index.yaml` that links to archives.

mod index;

use std::io::{BufReader, Read};
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use reqwest::StatusCode;
use reqwest::header::{self, HeaderValue};
use url::Url;

use crate::artifact::Artifact;
use crate::cache::{Loaded, Weigh};
use crate::context::Context;
use crate::net::{self, shown};
use crate::{Error, ErrorKind, limits, oci};
use index::Index;

/// An index with what is needed to ask whether it has changed.
struct Listing {
    index: Index,
    validator: Option<(header::HeaderName, HeaderValue)>,
}

impl Weigh for Listing {
    fn weight(&self) -> usize {
        self.index.bytes
    }
}

/// Looks a chart up in the repository at `url`.
pub(crate) async fn resolve(
    cx: &Context,
    url: &Url,
    chart: &str,
    version: Option<&str>,
) -> Result<Artifact, Error> {
    cx.shared.prefixes.check(url)?;
    let index_url = follow_link(url, "index.yaml")?;
    let listing = cx
        .cached(index_url.as_str(), |cx, previous| download(cx, index_url.clone(), previous))
        .await?;
    let (link, digest) =
        listing.index.find(cx, chart, version).await.map_err(|error| error.within(shown(url)))?;
    if !link.starts_with("oci://") {
        return Ok(Artifact::Link { url: follow_link(url, &link)?, digest });
    }
    let artifact = oci::resolve(cx, &oci::Reference::parse(&link, None, None, false)?).await?;
    // Indexes that link to a registry give the digest of either the archive or the manifest.
    if let (Artifact::Layer { repository, manifest }, Some(digest)) = (&artifact, digest)
        && digest != manifest.digest
    {
        manifest.chart.verify(digest).map_err(|error| error.within(shown(repository.url())))?;
    }
    Ok(artifact)
}

/// As in Helm, a relative link starts in the repository's folder and inherits its query, which may be a signature.
fn follow_link(repository: &Url, link: &str) -> Result<Url, Error> {
    if Url::parse(link).is_ok() {
        return net::parse_url(link);
    }
    let mut folder = repository.clone();
    if !folder.path().ends_with('/') {
        folder.set_path(&format!("{}/", repository.path()));
    }
    let mut url = net::join(&folder, link)?;
    if url.origin() == repository.origin() && repository.query().is_some() {
        url.set_query(repository.query());
    }
    Ok(url)
}

async fn download(
    cx: Context,
    url: Url,
    previous: Option<Arc<Listing>>,
) -> Result<Loaded<Listing>, Error> {
    let mut request =
        cx.get(&url).header(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    if let Some((name, value)) = previous.as_ref().and_then(|previous| previous.validator.clone()) {
        request = request.header(name, value);
    }
    let response = request.send().await?;
    if let Some(previous) = previous.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
        return Ok(Loaded::expiring(previous));
    }
    let response = response.success()?;
    let validator = validator(response.headers());
    let compressed = response
        .header(header::CONTENT_ENCODING)
        .is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
    let file = BufReader::new(response.spool(limits::INDEX).await?);
    let job = cx.compute(move |overdue| {
        let text: Box<dyn Read> =
            if compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut text = text.take(limits::INDEX.bytes() + 1);
        let index = Index::read(&mut text, overdue);
        if text.limit() == 0 { Err(limits::INDEX.exceeded()) } else { index }
    });
    let index = job.await.map_err(|error| match error.kind() {
        ErrorKind::Malformed => {
            error.within(format_args!("{} is not a chart repository's index", shown(&url)))
        }
        _ => error.within(shown(&url)),
    })?;
    Ok(Loaded::expiring(Listing { index, validator }))
}

/// The header that makes the next request conditional.
fn validator(headers: &header::HeaderMap) -> Option<(header::HeaderName, HeaderValue)> {
    if let Some(tag) = headers.get(header::ETAG) {
        return Some((header::IF_NONE_MATCH, tag.clone()));
    }
    // Dates count whole seconds. A file served in the second it was written may change again under the same date.
    let modified = headers
        .get(header::LAST_MODIFIED)
        .filter(|&date| headers.get(header::DATE) != Some(date))?;
    Some((header::IF_MODIFIED_SINCE, modified.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_links_start_in_the_folder_and_keep_its_query_on_that_server() {
        let repository = Url::parse("https://a.example/stable?sig=x").unwrap();
        for (link, expected) in [
            ("app-1.0.0+b7.tgz", "https://a.example/stable/app-1.0.0+b7.tgz?sig=x"),
            ("../files/app.tgz", "https://a.example/files/app.tgz?sig=x"),
            ("/app.tgz", "https://a.example/app.tgz?sig=x"),
            ("//b.example/app.tgz", "https://b.example/app.tgz"),
            ("https://b.example/app.tgz?v=1", "https://b.example/app.tgz?v=1"),
        ] {
            assert_eq!(follow_link(&repository, link).unwrap().as_str(), expected);
        }
        assert_eq!(
            follow_link(&repository, "file:///app.tgz").unwrap_err().kind(),
            ErrorKind::Invalid
        );
    }
}
