//! Requests, servers and Helm runs that many tests need.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use hrr_source::{
    Credentials, Error, ErrorKind, Fetched, Location, Options, Proxies, Request, Sources,
};
use hrr_testbed::{Answer, Chart, Programs};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpStream};

/// Reaches 127.0.0.1, and no other loopback address.
pub fn options() -> Options {
    Options {
        allowed_nets: vec!["127.0.0.1/32".parse().unwrap()],
        proxies: Proxies::default(),
        ..Options::default()
    }
}

pub fn sources() -> Sources {
    Sources::new(options()).unwrap()
}

pub fn request(location: Location) -> Request {
    let (credentials, max_age) = (Credentials::default(), Duration::from_secs(3600));
    Request { location, credentials, value_files: Vec::new(), max_age, tenant: "team".into() }
}

/// The chart `app`.
pub fn repository(url: &str, version: &str) -> Request {
    request(Location::Repository {
        url: url.into(),
        chart: "app".into(),
        version: Some(version.into()),
    })
}

pub fn oci(url: &str, version: &str) -> Request {
    request(Location::Oci {
        url: url.into(),
        version: Some(version.into()),
        digest: None,
        plain_http: true,
    })
}

/// The chart in `charts/app`.
pub fn git(url: &str, revision: &str) -> Request {
    request(Location::Git {
        url: url.into(),
        revision: Some(revision.into()),
        path: Some("charts/app".into()),
    })
}

pub fn with_secret(request: Request, data: &[(&str, &str)]) -> Request {
    let data =
        data.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
    Request { credentials: Credentials::from_secret(&data).unwrap(), ..request }
}

pub fn uncached(request: Request) -> Request {
    Request { max_age: Duration::ZERO, ..request }
}

#[track_caller]
pub fn version(fetched: Result<Fetched, Error>) -> String {
    fetched.unwrap().chart.metadata().version.clone()
}

#[track_caller]
pub fn fails<T>(result: Result<T, Error>, kind: ErrorKind, text: &str) -> Error {
    let Err(error) = result else { panic!("succeeded, but should fail with {text:?}") };
    assert!(
        error.kind() == kind && error.to_string().contains(text),
        "{error:?} is not {kind:?} with {text:?}"
    );
    error
}

/// Asks again until the back-off has passed and the fetch succeeds.
pub async fn eventually(sources: &Sources, request: &Request) -> Result<Fetched, Error> {
    for _ in 0..600 {
        if let Ok(fetched) = sources.fetch(request).await {
            return Ok(fetched);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    sources.fetch(request).await
}

pub fn archive(version: &str) -> Vec<u8> {
    Chart::new("app", version).archive().unwrap()
}

pub fn sha256(data: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(data)))
}

/// An index in which version 1.0.0 of `app` is at `link`.
pub fn index(link: &str) -> String {
    let digest = sha256(&archive("1.0.0"));
    format!(
        "apiVersion: v1\nentries:\n  app:\n  - {{name: app, version: 1.0.0, digest: '{digest}', urls: ['{link}']}}\n"
    )
}

/// Answers as a repository that holds version 1.0.0 of `app`.
pub fn serve_app(request: &hrr_testbed::Request) -> Answer {
    if request.target.contains("index.yaml") {
        Answer::ok(index("app.tgz"))
    } else {
        Answer::ok(archive("1.0.0"))
    }
}

/// Runs Helm in `folder`, which is also its home.
pub fn helm(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(Programs::get().unwrap().helm);
    let output = command
        .env_clear()
        .env("HOME", folder)
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Authority {
        Authority::valid_for("127.0.0.1", 4000)
    }

    /// Its own certificate also names a server, like one from `openssl req -x509`.
    pub fn valid_for(name: &str, until_year: i32) -> Authority {
        let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        parameters.distinguished_name.push(DnType::CommonName, "test authority");
        Authority(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (
            CertificateParams::new(["127.0.0.1".to_owned()])
                .unwrap()
                .signed_by(&key, &self.0)
                .unwrap(),
            key,
        )
    }

    /// Puts TLS in front of the server of `url`, and returns the `https://` URL.
    pub async fn serve(&self, url: &str) -> String {
        let (certificate, key) = self.issue();
        serve_tls(url, &certificate, &key, None).await
    }

    /// The same, for clients with a certificate from this authority.
    pub async fn serve_known_clients(&self, url: &str) -> String {
        let (certificate, key) = self.issue();
        serve_tls(url, &certificate, &key, Some(self)).await
    }

    /// The same, presenting the authority's own certificate.
    pub async fn serve_self_signed(&self, url: &str) -> String {
        serve_tls(url, self.0.as_ref(), self.0.key(), None).await
    }
}

async fn serve_tls(
    url: &str,
    certificate: &rcgen::Certificate,
    key: &KeyPair,
    clients: Option<&Authority>,
) -> String {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
        let mut roots = RootCertStore::empty();
        roots.add(authority.0.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let (chain, key) = (vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let config = config.with_client_cert_verifier(verifier).with_single_cert(chain, key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let url = url::Url::parse(url).unwrap();
    let backend = ("127.0.0.1", url.port().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let front =
        format!("https://{}{}", listener.local_addr().unwrap(), url.path().trim_end_matches('/'));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let accept = acceptor.accept(stream);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(
                    &mut accept.await?,
                    &mut TcpStream::connect(backend).await?,
                )
                .await
            });
        }
    });
    front
}
