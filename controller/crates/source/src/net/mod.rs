//! Sends HTTP requests. Every request of this crate goes through this module.
//!
//! Redirects are followed here and not by the HTTP client, so that each hop gets its own address check, its own
//! credentials and its own TLS identity.

mod client;
mod response;
mod tls;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use tokio::time::Instant;
use url::{Position, Url};

use crate::context::Context;
use crate::error::root_cause;
use crate::{Error, ErrorKind, limits};
pub(crate) use client::Network;
pub(crate) use response::Response;

/// Reads an `http` or `https` URL. The text is not quoted on failure, as it may hold a password.
pub(crate) fn parse_url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text.trim());
    web_only(url.map_err(|cause| {
        ErrorKind::Invalid.because(format!("not an https:// or http:// URL: {cause}"))
    })?)
}

/// Resolves a link that a server gave.
pub(crate) fn join(base: &Url, link: &str) -> Result<Url, Error> {
    let faulty = |cause| {
        ErrorKind::Malformed.because(format!("{} gave a faulty link: {cause}", shown(base)))
    };
    web_only(base.join(link).map_err(faulty)?)
}

fn web_only(mut url: Url) -> Result<Url, Error> {
    url.set_fragment(None);
    match url.scheme() {
        "http" | "https" => Ok(url),
        "oci" => Err(ErrorKind::Invalid
            .because(format!("{} is in a registry and needs an oci source", shown(&url)))),
        _ => Err(ErrorKind::Invalid.because("only https:// and http:// URLs can be fetched")),
    }
}

/// The scheme, host and port.
pub(crate) fn origin(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}

/// A URL without its user and query, either of which may be a credential.
pub(crate) fn shown(url: &Url) -> String {
    crate::error::excerpt(&(origin(url) + url.path()))
}

/// A request being put together.
pub(crate) struct Request<'a> {
    cx: &'a Context,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
    /// If set, replaces the Secret's login: the header, or none, for the first URL's server alone.
    authorization: Option<Option<HeaderValue>>,
}

impl Context {
    pub fn get(&self, url: &Url) -> Request<'_> {
        self.request(Method::GET, url)
    }

    pub fn post(&self, url: &Url, content_type: &'static str, body: Vec<u8>) -> Request<'_> {
        let request = Request { body: Some(body), ..self.request(Method::POST, url) };
        request.header(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    pub fn request(&self, method: Method, url: &Url) -> Request<'_> {
        Request {
            cx: self,
            method,
            url: url.clone(),
            headers: HeaderMap::new(),
            body: None,
            authorization: None,
        }
    }
}

impl Request<'_> {
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    pub fn accept(self, types: &'static str) -> Self {
        self.header(header::ACCEPT, HeaderValue::from_static(types))
    }

    pub fn authorization(self, header: Option<HeaderValue>) -> Self {
        Request { authorization: Some(header), ..self }
    }

    /// Sends it and follows redirects. Any final status is returned as a response.
    pub async fn send(self) -> Result<Response, Error> {
        let deadline = Instant::now() + self.cx.shared.timeout;
        let mut url = self.url.clone();
        for _ in 0..=limits::REDIRECTS {
            let route = match origin(&url) {
                origin if origin == self::origin(&self.url) => shown(&self.url),
                elsewhere => format!("{}, redirected to {elsewhere}", shown(&self.url)),
            };
            let sent = tokio::time::timeout_at(deadline, self.send_to(&url))
                .await
                .unwrap_or_else(|_| Err(too_slow()));
            let (inner, authorized) = sent.map_err(|error| error.within(&route))?;
            let response = Response { inner, url, route, authorized, deadline };
            let redirects =
                response.status().is_redirection() && response.status() != StatusCode::NOT_MODIFIED;
            let Some(location) = response.header(header::LOCATION).filter(|_| redirects) else {
                return Ok(response);
            };
            url = join(&response.url, location).map_err(|error| error.within(&response.route))?;
            if url.origin() == self.url.origin() && url.username().is_empty() {
                // Setting a user or password fails only on a URL without a host, and this one has a host.
                _ = url.set_username(self.url.username());
                _ = url.set_password(self.url.password());
            }
            // A body can hold a credential, so it stays with the server that it was meant for.
            if self.body.is_some() && url.origin() != self.url.origin() {
                return Ok(response);
            }
        }
        Err(ErrorKind::Unavailable.because(format!(
            "{}: more than {} redirects",
            shown(&self.url),
            limits::REDIRECTS
        )))
    }

    /// Sends one request without following redirects. Also returns whether it carried credentials.
    async fn send_to(&self, url: &Url) -> Result<(reqwest::Response, bool), Error> {
        let authorization = match &self.authorization {
            Some(header) => header.clone().filter(|_| url.origin() == self.url.origin()),
            None => self
                .cx
                .credentials
                .login(url, self.cx.is_home(url))
                .map_or(Ok(None), |login| login.header())?,
        };
        let authorized = authorization.is_some() || !url.username().is_empty();
        let mut headers = self.headers.clone();
        headers.extend(authorization.map(|value| (header::AUTHORIZATION, value)));
        let client = self.cx.shared.network.client(self.cx, url).await?;
        // The client turns a URL's user and password into a header, which one given here replaces.
        let mut request = client.request(self.method.clone(), url.clone()).headers(headers);
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        Ok((request.send().await.map_err(transport_error)?, authorized))
    }
}

fn too_slow() -> Error {
    ErrorKind::Unavailable.because("the server took too long")
}

fn transport_error(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause = root_cause(&error);
    if let Some(ours) = cause.downcast_ref::<Error>() {
        return ours.clone();
    }
    let cause = crate::error::excerpt(&cause.to_string());
    ErrorKind::Unavailable.because(match () {
        () if error.is_connect() && error.is_timeout() => "cannot connect: timed out".to_owned(),
        () if error.is_timeout() => return too_slow(),
        () if cause.contains("UnknownIssuer") => {
            "the server's certificate is signed by an unknown authority; put its CA in the Secret's ca.crt".to_owned()
        }
        () if error.is_connect() => format!("cannot connect: {cause}"),
        () => format!("the connection failed: {cause}"),
    })
}
