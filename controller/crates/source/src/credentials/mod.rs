//! The contents of a source's Secret, and which server may see each part.
//!
//! A password, token or client certificate belongs to the source's own scheme, host and port. An entry of a Docker
//! configuration belongs to the registry that it names.

mod docker;
mod login;
mod scope;
mod secret;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use url::Url;

use crate::charts::Digest;
use crate::error::some_of;
use crate::{Error, ErrorKind};
pub(crate) use login::Login;
use scope::Scope;
pub(crate) use secret::Tls;
use secret::{PRIVATE_KEY_KEYS, Secret};

const TOKEN_KEYS: &[&str] = &["bearerToken", "token"];
const DOCKER_KEYS: &[&str] = &[".dockerconfigjson", ".dockercfg"];

/// The credentials that a release has for its source. The default is to have none. Clones are cheap.
#[derive(Clone, Default)]
pub struct Credentials(Option<Arc<Contents>>);

struct Contents {
    login: Option<Login>,
    /// Argo CD's repository Secrets say which server they are for.
    only_for: Option<Scope>,
    registries: Vec<(Scope, Login)>,
    tls: Tls,
    secrets: Vec<String>,
    fingerprint: Digest,
}

impl Credentials {
    /// Reads a Secret's data, under the key names that Flux, Argo CD and Kubernetes' own Secret types use.
    pub fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Result<Credentials, Error> {
        let secret = Secret(data);
        let (username, password) = (secret.text(&["username"])?, secret.text(&["password"])?);
        let login = match secret.text(TOKEN_KEYS)? {
            _ if username.is_some() && password.is_some() => Login::password(username, password),
            Some(token) => Some(Login::Bearer(token.trim().to_owned())),
            None => Login::password(username, password),
        };
        let registries =
            secret.find(DOCKER_KEYS).map(|(key, json)| docker::parse(key, json)).transpose()?;
        let tls = secret.tls()?;
        if login.is_none()
            && registries.is_none()
            && tls.authorities.is_empty()
            && tls.identity.is_none()
        {
            return Err(invalid(format!(
                "the Secret has none of username and password, bearerToken, .dockerconfigjson, ca.crt, \
                 or tls.crt and tls.key; its keys are: {}",
                some_of(data.keys().map(String::as_str))
            )));
        }
        let registries = registries.unwrap_or_default();
        let only_for = secret.text(&["url"])?.map(|url| {
            Scope::parse(url)
                .map(Scope::whole_server)
                .ok_or_else(|| invalid("the Secret's url names no HTTP server"))
        });
        let logins = login.iter().chain(registries.iter().map(|(_, login)| login));
        let private_key = secret
            .find(PRIVATE_KEY_KEYS)
            .map(|(_, pem)| String::from_utf8_lossy(pem).trim().to_owned());
        let secrets = logins.flat_map(Login::secrets).chain(private_key).collect();
        let fingerprint =
            Digest::of_parts(data.iter().flat_map(|(key, value)| [key.as_bytes(), value]));
        let contents = Contents {
            login,
            only_for: only_for.transpose()?,
            registries,
            tls,
            secrets,
            fingerprint,
        };
        Ok(Credentials(Some(Arc::new(contents))))
    }

    /// The passwords, tokens and keys, as written and as sent, for redacting.
    pub fn secrets(&self) -> Vec<String> {
        self.0.as_ref().map(|contents| contents.secrets.clone()).unwrap_or_default()
    }

    pub(crate) fn fingerprint(&self) -> Option<Digest> {
        self.0.as_ref().map(|contents| contents.fingerprint)
    }

    pub(crate) fn tls(&self) -> Option<&Tls> {
        self.0.as_ref().map(|contents| &contents.tls)
    }

    /// Whether the Secret's own login and certificate may go to `url`, given that it is on the source's server.
    pub(crate) fn are_for(&self, url: &Url) -> bool {
        self.0.as_ref().is_some_and(|contents| {
            contents.only_for.as_ref().is_none_or(|scope| scope.covers(url, true))
        })
    }

    /// The login for `url`. `at_home` says whether it has the source's scheme, host and port.
    pub(crate) fn login(&self, url: &Url, at_home: bool) -> Option<&Login> {
        let contents = self.0.as_ref()?;
        if contents.login.is_some() && at_home && self.are_for(url) {
            return contents.login.as_ref();
        }
        let covering = contents.registries.iter().filter(|(scope, _)| scope.covers(url, at_home));
        covering.max_by_key(|(scope, _)| scope.precision()).map(|(_, login)| login)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Credentials(..)" } else { "Credentials(none)" })
    }
}

fn invalid(message: impl Into<Arc<str>>) -> Error {
    ErrorKind::Invalid.because(message)
}

#[cfg(test)]
mod tests {
    use super::login::basic;
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<Credentials, Error> {
        Credentials::from_secret(
            &pairs.iter().map(|(key, value)| (key.to_string(), value.as_bytes().into())).collect(),
        )
    }

    fn sent(credentials: &Credentials, url: &str, at_home: bool) -> Option<String> {
        let header = credentials.login(&url.parse().unwrap(), at_home)?.header().unwrap()?;
        Some(header.to_str().unwrap().to_owned())
    }

    #[test]
    fn values_saved_by_an_editor_or_echo_mean_the_same() {
        let credentials =
            read(&[("username", "\u{feff}ann\r\n"), ("password", "pass word \n")]).unwrap();
        assert_eq!(
            sent(&credentials, "https://a.example", true),
            Some(format!("Basic {}", basic("ann", "pass word ")))
        );
        assert_eq!(credentials.secrets(), ["pass word ".to_owned(), basic("ann", "pass word ")]);
        assert_eq!(format!("{credentials:?}"), "Credentials(..)");
    }

    #[test]
    fn a_secret_that_names_its_server_is_sent_to_no_other() {
        let credentials =
            read(&[("url", "https://a.example/team/app.git"), ("bearerToken", "t")]).unwrap();
        assert_eq!(
            sent(&credentials, "https://a.example/team/app/info/refs", true).as_deref(),
            Some("Bearer t")
        );
        assert_eq!(sent(&credentials, "https://b.example/team/app.git", true), None);
        assert_eq!(sent(&credentials, "http://a.example/team/app.git", true), None);
    }

    #[test]
    fn docker_entries_go_to_the_registry_that_they_name() {
        let config = r#"{"auths": {
            "https://index.docker.io/v1/": {"registrytoken": "hub"},
            "a.example": {"registrytoken": "a"},
            "a.example/team": {"registrytoken": "team"},
            "a.example:5000": {"auth": "YW5uOnA6dw=="},
            "*.b.example": {"registrytoken": "any"},
            "helper.example": {}
        }}"#;
        let credentials = read(&[(".dockerconfigjson", config)]).unwrap();
        for (url, at_home, expected) in [
            ("https://registry-1.docker.io/library/app", false, Some("Bearer hub")),
            ("https://a.example/teams/app", false, Some("Bearer a")),
            ("https://a.example/team/app", false, Some("Bearer team")),
            ("https://a.example:5000/app", false, Some("Basic YW5uOnA6dw==")),
            ("http://a.example:5000/app", true, Some("Basic YW5uOnA6dw==")),
            ("https://eu.b.example/app", false, Some("Bearer any")),
            ("http://a.example:5000/app", false, None),
            ("http://registry-1.docker.io/library/app", true, None),
            ("https://a.example:5001/app", true, None),
            ("https://x.eu.b.example/app", true, None),
            ("https://helper.example/app", true, None),
        ] {
            assert_eq!(sent(&credentials, url, at_home).as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn a_faulty_secret_names_the_key_and_not_the_value() {
        for (key, expected) in [
            ("sshPrivateKey", "its keys are: sshPrivateKey"),
            ("ca.crt", "ca.crt is not a PEM certificate"),
            ("tls.key", "needs both tls.crt and tls.key"),
            (".dockerconfigjson", ".dockerconfigjson is not a Docker configuration"),
        ] {
            let message = read(&[(key, r#"{"auths": "hunter2"}"#)]).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}
