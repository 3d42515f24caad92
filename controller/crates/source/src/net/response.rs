//! Responses, whose bodies can be read only up to a limit and until the request's deadline.

use std::fs::File;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{self, AsHeaderName, HeaderMap};
use tokio::io::{AsyncSeekExt, AsyncWriteExt, BufWriter};
use tokio::time::Instant;
use url::Url;

use crate::limits::{self, Limit};
use crate::{Error, ErrorKind};

pub(crate) struct Response {
    pub(super) inner: reqwest::Response,
    /// Where it came from, after redirects.
    pub url: Url,
    /// Names the request in messages.
    pub(super) route: String,
    pub(super) authorized: bool,
    pub(super) deadline: Instant,
}

impl Response {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        str::from_utf8(self.headers().get(name)?.as_bytes()).ok()
    }

    /// Turns any status but 200 into an error.
    pub fn success(self) -> Result<Response, Error> {
        let status = self.status();
        let (kind, hint) = match status.as_u16() {
            200 => return Ok(self),
            401 | 403 if self.authorized => {
                (ErrorKind::Unauthorized, "; the credentials were not accepted")
            }
            401 | 403 => {
                (ErrorKind::Unauthorized, "; secretRef gives no credentials for this server")
            }
            404 | 410 => (ErrorKind::NotFound, ""),
            _ => (ErrorKind::Unavailable, ""),
        };
        let pause =
            self.header(header::RETRY_AFTER).and_then(|text| retry_after(text, Timestamp::now()));
        Err(kind.because(format!("{}: {status}{hint}", self.route)).pausing_for(pause))
    }

    /// Marks a response to a token that was obtained without credentials.
    pub fn anonymous(self) -> Response {
        Response { authorized: false, ..self }
    }

    pub async fn bytes(mut self, limit: Limit) -> Result<Vec<u8>, Error> {
        let (mut body, mut read) = (Vec::new(), 0);
        while let Some(chunk) = self.chunk(&mut read, limit).await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The body in a temporary file that has no name, and so cannot outlive the process.
    pub async fn spool(mut self, limit: Limit) -> Result<File, Error> {
        let file = tokio::fs::File::from_std(tempfile::tempfile().map_err(Error::temporary_file)?);
        let (mut writer, mut read) = (BufWriter::with_capacity(1 << 17, file), 0);
        while let Some(chunk) = self.chunk(&mut read, limit).await? {
            writer.write_all(&chunk).await.map_err(Error::temporary_file)?;
        }
        writer.flush().await.map_err(Error::temporary_file)?;
        let mut file = writer.into_inner();
        file.rewind().await.map_err(Error::temporary_file)?;
        Ok(file.into_std().await)
    }

    async fn chunk(&mut self, read: &mut u64, limit: Limit) -> Result<Option<Bytes>, Error> {
        let next = async {
            limit.check(self.inner.content_length().unwrap_or(0))?;
            let chunk = tokio::time::timeout_at(self.deadline, self.inner.chunk()).await;
            let chunk = chunk.map_err(|_| super::too_slow())?.map_err(super::transport_error)?;
            *read += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            limit.check(*read).map(|()| chunk)
        };
        next.await.map_err(|error| error.within(&self.route))
    }
}

/// `Retry-After` is either seconds or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let pause = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(now).try_into().ok()?
        }
    };
    Some(pause.min(limits::RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_capped() {
        let now = "2026-03-02T10:00:00Z".parse().unwrap();
        for (text, expected) in [
            ("120", Some(120)),
            ("Mon, 02 Mar 2026 10:00:30 GMT", Some(30)),
            ("Mon, 02 Mar 2026 09:00:00 GMT", None),
            ("18446744073709551615", Some(3600)),
            ("soon", None),
        ] {
            assert_eq!(retry_after(text, now).map(|pause| pause.as_secs()), expected, "{text}");
        }
    }
}
