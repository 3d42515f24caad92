//! Just enough of an HTTP/1.1 server for the chart repository and the fault proxy, which must control the socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    /// `GET`, `PATCH` and so on.
    pub method: String,
    /// The path and query.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

impl Request {
    /// The first value of a header, named in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    fn read(from: &mut impl BufRead) -> Result<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(from.read_until(b'\n', &mut head)? > 0, "the client closed the connection");
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head)?;
        let pair = |h: &httparse::Header| {
            (h.name.to_ascii_lowercase(), String::from_utf8_lossy(h.value).into_owned())
        };
        let mut request = Self {
            method: parsed.method.context("no method")?.to_owned(),
            target: parsed.path.context("no path")?.to_owned(),
            headers: parsed.headers.iter().map(pair).collect(),
            body: Vec::new(),
        };
        ensure!(
            request.header("transfer-encoding").is_none(),
            "a request body needs a Content-Length"
        );
        let length = request.header("content-length").map_or(Ok(0), str::parse)?;
        ensure!(
            from.take(length).read_to_end(&mut request.body)? as u64 == length,
            "the body was cut short"
        );
        Ok(request)
    }
}

/// Listens on a free loopback port until dropped, with a thread for each connection.
pub(crate) struct Server {
    address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Server {
    /// `answer` writes the whole response. If it fails, the connection is closed.
    pub fn start(
        answer: impl Fn(&Request, &TcpStream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let server = Self { address: listener.local_addr()?, closed: Arc::default() };
        let (closed, answer) = (server.closed.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in
                listener.incoming().take_while(|_| !closed.load(Ordering::SeqCst)).flatten()
            {
                let answer = answer.clone();
                thread::spawn(move || -> Result<()> {
                    stream.set_nodelay(true)?;
                    let mut reader = BufReader::new(&stream);
                    loop {
                        answer(&Request::read(&mut reader)?, &stream)?;
                    }
                });
            }
        });
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}

/// Writes a response's status line and headers.
pub(crate) fn write_head(mut to: &TcpStream, status: u16, headers: &[(&str, &str)]) -> Result<()> {
    let reason = ureq::http::StatusCode::from_u16(status)?.canonical_reason().unwrap_or_default();
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    Ok(to.write_all(format!("HTTP/1.1 {status} {reason}\r\n{headers}\r\n").as_bytes())?)
}

/// Writes a whole response.
pub(crate) fn respond(
    mut to: &TcpStream,
    status: u16,
    headers: &[(&str, &str)],
    body: &[u8],
) -> Result<()> {
    write_head(to, status, &[headers, &[("content-length", &body.len().to_string())]].concat())?;
    Ok(to.write_all(body)?)
}
