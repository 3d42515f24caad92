//! `oci://` references. Each part is checked against the registry API's grammar before it is put in a URL.

use url::Url;

use crate::charts::Digest;
use crate::error::excerpt;
use crate::{Error, ErrorKind, net, versions};

/// One chart's place in a registry.
#[derive(Clone)]
pub(crate) struct Repository {
    /// `oci://host/name`, as the user knows it.
    named: Url,
    /// The same under the scheme and host that are really contacted.
    served: Url,
}

pub(crate) struct Reference {
    pub repository: Repository,
    pub version: Option<String>,
    pub digest: Option<Digest>,
}

/// Docker Hub goes by several names, and serves its API under only one.
pub(crate) fn api_host(host: &str) -> &str {
    if matches!(host, "docker.io" | "index.docker.io") { "registry-1.docker.io" } else { host }
}

impl Repository {
    pub fn url(&self) -> &Url {
        &self.named
    }

    pub fn served(&self) -> &Url {
        &self.served
    }

    pub(super) fn name(&self) -> &str {
        self.served.path().trim_start_matches('/')
    }

    pub(super) fn endpoint(&self, path: &str) -> Url {
        let mut url = self.served.clone();
        url.set_path(&format!("/v2/{}/{path}", self.name()));
        url
    }
}

impl Reference {
    pub fn parse(
        url: &str,
        version: Option<&str>,
        digest: Option<&str>,
        plain_http: bool,
    ) -> Result<Self, Error> {
        let invalid = |message: &str| ErrorKind::Invalid.because(message);
        let shape =
            || invalid("an OCI URL has the form oci://registry/path/chart, with no user or query");
        let rest = url.trim().trim_end_matches('/').strip_prefix("oci://").ok_or_else(shape)?;
        let (host, rest) = rest.split_once('/').ok_or_else(shape)?;
        if host.is_empty() || host.contains(['@', '?', '#', '\\']) {
            return Err(shape());
        }
        let (rest, url_digest) =
            rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let (name, url_tag) =
            rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        if !name.split('/').all(is_name_step) {
            return Err(invalid(
                "the path of an OCI URL may hold only a-z, 0-9, '.', '_', '-' and '/'",
            ));
        }
        let digest = agree("digest", digest, url_digest)?.map(|text| {
            Digest::parse(text)
                .ok_or_else(|| invalid("a digest is sha256: followed by 64 hexadecimal digits"))
        });
        let scheme = if plain_http { "http" } else { "https" };
        let repository = Repository {
            named: Url::parse(&format!("oci://{host}/{name}")).map_err(|_| shape())?,
            served: net::parse_url(&format!("{scheme}://{}/{name}", api_host(host)))?,
        };
        let version = agree("version", version, url_tag)?.map(str::to_owned);
        Ok(Reference { repository, version, digest: digest.transpose()? })
    }

    /// Fails if the chart at the pinned digest has another version than was asked for, since then one of the two was
    /// not updated.
    pub fn check_pinned_version(&self, found: &str) -> Result<(), Error> {
        let (Some(digest), Some(wanted)) = (self.digest, &self.version) else { return Ok(()) };
        match versions::satisfies(found, &wanted.replace('_', "+")) {
            Ok(false) => Err(ErrorKind::Invalid.because(format!(
                "{digest} is version {found} of the chart, not {}",
                excerpt(wanted)
            ))),
            // A tag such as `latest` names no version, so there is nothing to compare with the chart's.
            Ok(true) | Err(_) => Ok(()),
        }
    }
}

fn agree<'a>(
    what: &str,
    field: Option<&'a str>,
    in_url: Option<&'a str>,
) -> Result<Option<&'a str>, Error> {
    match (field, in_url) {
        (Some(field), Some(in_url)) if field != in_url => Err(ErrorKind::Invalid.because(format!(
            "the {what} is {:?}, but the URL says {:?}",
            excerpt(field),
            excerpt(in_url)
        ))),
        _ => Ok(field.or(in_url)),
    }
}

fn is_name_step(step: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    step.starts_with(plain) && step.chars().all(|c| plain(c) || matches!(c, '.' | '_' | '-'))
}

/// The tag for a version. Tags cannot hold `+`, so Helm writes `_`.
pub(super) fn tag_of(version: &str) -> Option<String> {
    let tag = version.replace('+', "_");
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    (tag.len() <= 128
        && tag.starts_with(word)
        && tag.chars().all(|c| word(c) || matches!(c, '.' | '-')))
    .then_some(tag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_carry_its_tag_and_digest() {
        let digest = Digest::of(b"");
        let reference =
            Reference::parse(&format!("oci://docker.io/a/b:1.0.0+x@{digest}"), None, None, false)
                .unwrap();
        assert_eq!(
            reference.repository.endpoint("tags/list").as_str(),
            "https://registry-1.docker.io/v2/a/b/tags/list"
        );
        assert_eq!(
            (reference.version.as_deref(), reference.digest),
            (Some("1.0.0+x"), Some(digest))
        );
        assert!(
            Reference::parse("oci://r.example:5000/a:1.0.0", Some("2.0.0"), None, false).is_err()
        );
    }

    #[test]
    fn nothing_but_names_and_tags_reaches_a_request() {
        let urls = "r.example/a oci://r.example oci:///a/b oci://r.example/../a oci://r.example/a?b oci://r.example/a%2fb \
                    oci://r.example/A oci://ann:hunter2@r.example/a oci://r.example/a@sha256:../b";
        for url in urls.split(' ') {
            let error = Reference::parse(url, None, None, false).err().expect(url);
            assert!(
                error.kind() == ErrorKind::Invalid && !error.to_string().contains("hunter2"),
                "{url}"
            );
        }
        assert_eq!(
            ["1.0.0+b7", "../x", "a?b", ".."].map(tag_of),
            [Some("1.0.0_b7".to_owned()), None, None, None]
        );
    }
}
