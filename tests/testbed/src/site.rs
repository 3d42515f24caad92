//! A web server on loopback that answers as a test tells it to, and remembers what it was asked.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::http::{Server, respond};
use crate::{Request, lock};

/// What a [`Site`] sends back.
#[derive(Clone, Debug)]
pub struct Answer {
    status: u16,
    headers: Vec<(String, String)>,
    body: Arc<[u8]>,
}

impl Answer {
    /// A status with no body.
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Arc::default() }
    }

    /// A body with status 200.
    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().into(), ..Self::status(200) }
    }

    /// A temporary redirect.
    pub fn redirect(location: &str) -> Self {
        Self::status(307).header("location", location)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

/// Serves until dropped.
pub struct Site {
    server: Server,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Site {
    /// `answer` runs on the connection's own thread, so it may block. If it fails, the connection is closed.
    pub fn start(
        answer: impl Fn(&Request) -> Result<Answer> + Send + Sync + 'static,
    ) -> Result<Self> {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        let server = Server::start(move |request, stream| {
            lock(&log).push(request.clone());
            let Answer { status, headers, body } = answer(request)?;
            let headers: Vec<_> =
                headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
            respond(stream, status, &headers, if request.method == "HEAD" { &[] } else { &body })
        })?;
        Ok(Self { server, requests })
    }

    /// The base URL, with no slash at the end.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.requests).clone()
    }

    /// How many requests had `text` in their path or query.
    pub fn count(&self, text: &str) -> usize {
        lock(&self.requests).iter().filter(|request| request.target.contains(text)).count()
    }
}

/// The `Authorization` header for a password.
pub fn basic_auth(username: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
}
