//! The server, and perhaps the path, that a credential is written for.

use url::Url;

use crate::oci::api_host;

pub(super) struct Scope {
    /// The scheme is optional, because a registry is usually named without one.
    scheme: Option<String>,
    /// May start with `*.`, which stands for one label.
    host: String,
    port: Option<u16>,
    path: String,
}

impl Scope {
    pub fn parse(text: &str) -> Option<Scope> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("oci", text));
        let scheme = Some(scheme.to_ascii_lowercase()).filter(|scheme| scheme != "oci");
        // Parsed under a scheme that has no default port, so that a written one is kept.
        let url = Url::parse(&format!("oci://{rest}")).ok()?;
        let path = url.path().trim_end_matches('/');
        // `docker login` used to record the API's version as part of the name.
        let path = if matches!(path, "/v1" | "/v2") { "" } else { path };
        let host = api_host(&url.host_str()?.to_ascii_lowercase()).to_owned();
        Some(Scope { scheme, host, port: url.port(), path: path.to_owned() })
    }

    pub fn whole_server(self) -> Scope {
        Scope { path: String::new(), ..self }
    }

    /// A scope without a scheme covers plain HTTP only `at_home`, where the user asked for it.
    pub fn covers(&self, url: &Url, at_home: bool) -> bool {
        let scheme = match &self.scheme {
            Some(scheme) => scheme == url.scheme(),
            None => url.scheme() == "https" || at_home,
        };
        let host = url.host_str().is_some_and(|host| match self.host.strip_prefix("*.") {
            Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest == domain),
            None => host == self.host,
        });
        let port = self
            .port
            .map_or(url.port().is_none(), |port| url.port_or_known_default() == Some(port));
        let path = url
            .path()
            .strip_prefix(&self.path)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        scheme && host && port && path
    }

    /// Orders the scopes that cover one URL; the greatest wins.
    pub fn precision(&self) -> (usize, bool) {
        (self.path.len(), !self.host.starts_with('*'))
    }
}
