//! A loopback proxy in front of the API server, for the faults that a real server will not produce on request.
//!
//! Clients speak plain HTTP to it and act as [`OPERATOR`]. Impersonation headers pass through.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::http::{Request, Server, respond, write_head};
use crate::{Api, Cluster, OPERATOR, audit, lock};

/// What happens to one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The proxy answers with this HTTP status, and forwards nothing.
    Answer(u16),
    /// The same with 429, and a `Retry-After` of so many seconds.
    RetryAfter(u32),
    /// The connection closes, and the server never sees the request.
    LoseRequest,
    /// The server carries out the request, and the connection closes without its answer.
    LoseReply,
    /// The proxy stops: this request and all later ones hang, unforwarded, until [`Proxy::heal`].
    StopBefore,
    /// The same, except that the server carries out this request.
    StopAfter,
    /// This request alone waits until [`Proxy::heal`], and then goes its way.
    Delay,
}

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

/// Forwards everything until told otherwise.
pub struct Proxy {
    server: Server,
    kubeconfig: PathBuf,
    shared: Arc<Shared>,
}

struct Shared {
    api: Api,
    state: Mutex<State>,
    healed: Condvar,
}

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    /// The request at which the proxy stopped.
    stopped_at: Option<Request>,
    /// Forwarded requests that the server has not answered yet.
    in_flight: usize,
    /// The clients' ends of open watches. The lock keeps an expiry from landing inside an event.
    watches: Vec<Weak<Mutex<TcpStream>>>,
}

impl Request {
    /// Whether it asks the API server for a change. Dry runs and reviews do not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !audit::stores_nothing(&self.target)
    }

    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        self.target.contains("watch=true")
    }
}

impl Proxy {
    /// Starts a proxy for this cluster.
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let api = cluster.api().with_token(&cluster.token(OPERATOR));
        let shared = Arc::new(Shared { api, state: Mutex::default(), healed: Condvar::new() });
        let serving = shared.clone();
        let server = Server::start(move |request, client| serving.answer(request, client))?;
        let name = server.url().replace("http://127.0.0.1:", "proxy-");
        Ok(Self {
            kubeconfig: cluster.write_kubeconfig(&name, &server.url(), "unused")?,
            server,
            shared,
        })
    }

    /// The proxy's base URL.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// A kubeconfig that leads through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Asks `rule` about every request from now on, one at a time, in place of any earlier rule.
    pub fn inject(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        lock(&self.shared.state).rule = Some(Box::new(rule));
    }

    /// Gives `fault` to the `n`th write from now on, counting from 1 and only those that `counts` accepts.
    pub fn inject_at_write(
        &self,
        n: usize,
        fault: Fault,
        counts: impl Fn(&Request) -> bool + Send + 'static,
    ) {
        let mut seen = 0;
        self.inject(move |request| {
            (request.is_write() && counts(request))
                .then(|| seen += 1)
                .filter(|()| seen == n)
                .map(|()| fault)
        });
    }

    /// The request at which the proxy stopped, once the server has finished with everything forwarded before.
    pub fn stopped_at(&self) -> Option<Request> {
        let state = lock(&self.shared.state);
        state.stopped_at.clone().filter(|_| state.in_flight == 0)
    }

    /// Forgets the rule and ends a stop. Requests that hung are closed, never forwarded.
    pub fn heal(&self) {
        let mut state = lock(&self.shared.state);
        (state.rule, state.stopped_at) = (None, None);
        self.shared.healed.notify_all();
    }

    /// Ends every open watch with `410 Gone`, as after a compaction, and returns how many there were.
    pub fn expire_watches(&self) -> usize {
        let event = format!("{}\n", json!({"type": "ERROR", "object": failure(410, "Expired")}));
        let watches: Vec<_> = lock(&self.shared.state)
            .watches
            .drain(..)
            .filter_map(|watch| watch.upgrade())
            .collect();
        for watch in &watches {
            let client = lock(watch);
            // A client that has already left needs no news.
            let _ = write_chunk(&client, event.as_bytes()).and_then(|()| write_chunk(&client, b""));
            let _ = client.shutdown(Shutdown::Both);
        }
        watches.len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.heal();
    }
}

impl Shared {
    fn answer(&self, request: &Request, client: &TcpStream) -> Result<()> {
        let fault = self.admit(request);
        match fault {
            Some(Fault::Answer(status)) => return refuse(client, status, &[]),
            Some(Fault::RetryAfter(seconds)) => {
                return refuse(client, 429, &[("retry-after", &seconds.to_string())]);
            }
            Some(Fault::LoseRequest | Fault::StopBefore) => {}
            None | Some(Fault::LoseReply | Fault::StopAfter | Fault::Delay) => {
                let response = self.api.open(
                    &request.method,
                    &request.target,
                    &end_to_end(request),
                    &request.body,
                );
                lock(&self.state).in_flight -= 1;
                if fault.is_none() {
                    return self.relay(response?, request.is_watch(), client);
                }
            }
        }
        let stopped = |state: &mut State| state.stopped_at.is_some();
        drop(
            self.healed
                .wait_while(lock(&self.state), stopped)
                .unwrap_or_else(PoisonError::into_inner),
        );
        bail!("closed on purpose")
    }

    /// Decides a request's fate and records it in one step, so that nothing slips past a stop.
    fn admit(&self, request: &Request) -> Option<Fault> {
        let mut state = lock(&self.state);
        if state.stopped_at.is_some() {
            return Some(Fault::StopBefore);
        }
        let mut fault = state.rule.as_mut().and_then(|rule| rule(request));
        if fault.take_if(|fault| *fault == Fault::Delay).is_some() {
            let unhealed = |state: &mut State| state.rule.is_some();
            state = self.healed.wait_while(state, unhealed).unwrap_or_else(PoisonError::into_inner);
        }
        if matches!(fault, Some(Fault::StopBefore | Fault::StopAfter)) {
            state.stopped_at = Some(request.clone());
        }
        if matches!(fault, None | Some(Fault::LoseReply | Fault::StopAfter)) {
            state.in_flight += 1;
        }
        fault
    }

    fn relay(
        &self,
        response: ureq::http::Response<ureq::Body>,
        is_watch: bool,
        client: &TcpStream,
    ) -> Result<()> {
        let (head, body) = response.into_parts();
        let mut headers: Vec<_> = (head.headers.iter())
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)))
            .filter(|(name, _)| !HOP_HEADERS.contains(name))
            .collect();
        let (mut body, mut data) = (BufReader::new(body.into_reader()), Vec::new());
        if !is_watch || !head.status.is_success() {
            body.read_to_end(&mut data)?;
            return respond(client, head.status.as_u16(), &headers, &data);
        }

        let watch = Arc::new(Mutex::new(client.try_clone()?));
        headers.push(("transfer-encoding", "chunked"));
        {
            let mut state = lock(&self.state);
            state.watches.push(Arc::downgrade(&watch));
            write_head(client, 200, &headers)?;
        }
        while body.read_until(b'\n', &mut data)? > 0 {
            write_chunk(&lock(&watch), &data)?;
            data.clear();
        }
        write_chunk(&lock(&watch), b"")
    }
}

/// Headers that describe one connection, or that the proxy sets itself.
const HOP_HEADERS: [&str; 6] = [
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "accept-encoding",
    "authorization",
];

fn end_to_end(request: &Request) -> Vec<(&str, &str)> {
    let pairs = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    pairs.filter(|(name, _)| !HOP_HEADERS.contains(name)).collect()
}

/// An empty chunk ends the body.
fn write_chunk(mut to: &TcpStream, data: &[u8]) -> Result<()> {
    Ok(to.write_all(&[format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat())?)
}

fn refuse(client: &TcpStream, status: u16, headers: &[(&str, &str)]) -> Result<()> {
    let reason = if status == 429 { "TooManyRequests" } else { "InternalError" };
    let headers = [headers, &[("content-type", "application/json")]].concat();
    respond(client, status, &headers, failure(status, reason).to_string().as_bytes())
}

fn failure(code: u16, reason: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "a fault injected by the test proxy",
    })
}
