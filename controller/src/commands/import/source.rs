//! Turning another tool's address for a chart into a source.

use anyhow::{Context, Result, anyhow};
use hrr_crd::{GitSource, OciSource, RepositorySource};
use url::Url;

use super::resource::Import;

impl Import {
    /// A chart in a chart repository, or in a registry if the address is `oci://` or has no scheme.
    pub fn use_chart(
        &mut self,
        repository: &str,
        chart: &str,
        version: Option<String>,
    ) -> Result<()> {
        if !repository.contains("://") || repository.starts_with("oci://") {
            return self.use_oci(&format!("{}/{chart}", repository.trim_end_matches('/')), version);
        }
        let url = self.without_login(repository)?;
        self.spec.source.repository =
            Some(RepositorySource { url, chart: chart.into(), version: specific(version) });
        Ok(())
    }

    /// A chart in a registry, at a version or a digest.
    pub fn use_oci(&mut self, address: &str, reference: Option<String>) -> Result<()> {
        let url = self.without_login(&format!(
            "oci://{}",
            address.strip_prefix("oci://").unwrap_or(address)
        ))?;
        self.spec.source.oci = Some(match specific(reference) {
            Some(digest) if digest.starts_with("sha256:") => {
                OciSource { url, digest: Some(digest), ..OciSource::default() }
            }
            // A tag cannot hold the plus sign of a version, so Helm pushes it as an underscore.
            version => OciSource {
                url,
                version: version.map(|tag| tag.replace('_', "+")),
                ..OciSource::default()
            },
        });
        Ok(())
    }

    /// A chart in a folder of a Git repository.
    pub fn use_git(&mut self, address: &str, revision: Option<String>, folder: &str) -> Result<()> {
        let ssh = match address.split_once("://") {
            Some(("ssh", _)) => Url::parse(address)
                .ok()
                .and_then(|url| Some(format!("{}{}", url.host_str()?, url.path()))),
            Some(_) => None,
            None => address
                .rsplit('@')
                .next()
                .and_then(|rest| rest.split_once(':'))
                .map(|(host, path)| format!("{host}/{}", path.trim_start_matches('/'))),
        };
        let url = match ssh {
            Some(rest) => {
                self.note("hrr reads Git over HTTPS, not SSH: check source.git.url, and name a token in source.secretRef");
                format!("https://{rest}")
            }
            None => self.without_login(address)?,
        };
        let path = Some(tidy(folder).to_owned()).filter(|folder| !folder.is_empty());
        self.spec.source.git =
            Some(GitSource { url, revision: revision.filter(|revision| revision != "HEAD"), path });
        Ok(())
    }

    fn without_login(&mut self, address: &str) -> Result<String> {
        let mut url = Url::parse(address).context("the chart's address is not a URL")?;
        if url.username().is_empty() && url.password().is_none() {
            return Ok(address.trim().into());
        }
        url.set_password(None)
            .and_then(|()| url.set_username(""))
            .map_err(|()| anyhow!("the chart's address has no host"))?;
        self.note("the login in the chart's address is left out: put it in a Secret, and name that in source.secretRef");
        Ok(url.into())
    }
}

/// A version or range, unless it just means the newest.
fn specific(version: Option<String>) -> Option<String> {
    version.filter(|version| version != "*")
}

/// A path from a repository's root, with no dot or slash at either end.
pub fn tidy(path: &str) -> &str {
    let path = path.trim_start_matches("./").trim_matches('/');
    if path == "." { "" } else { path }
}
