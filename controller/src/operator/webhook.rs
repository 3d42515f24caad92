//! The conversion webhook, over TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::Listener;
use axum::{Json, Router};
use hrr_crd::conversion;
use hrr_crd::definition::WEBHOOK_PATH;
use rustls::ServerConfig;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{Lifecycle, Metrics};

/// A review holds a whole page of a list.
const MAX_REVIEW_BYTES: usize = 128 << 20;

/// The API server gives up after 30 s.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves until the replica has stopped and the requests under way are answered.
pub(super) async fn serve(
    tcp: TcpListener,
    config: ServerConfig,
    metrics: Arc<Metrics>,
    mut lifecycle: watch::Receiver<Lifecycle>,
) {
    let current = lifecycle.clone();
    let convert = async move |body: Body| {
        let mut response = respond(body, &metrics).await.into_response();
        if *current.borrow() == Lifecycle::Draining {
            // The API server's next request then goes to a replica that stays, not down a connection about to close.
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    };
    let listener =
        TlsListener { tcp, acceptor: Arc::new(config).into(), handshakes: JoinSet::new() };
    let stopped =
        async move { drop(lifecycle.wait_for(|lifecycle| *lifecycle == Lifecycle::Stopped).await) };
    // Serving retries a failed accept, and so has no error to give.
    let _ = axum::serve(listener, Router::new().route(WEBHOOK_PATH, post(convert)))
        .with_graceful_shutdown(stopped)
        .await;
}

async fn respond(body: Body, metrics: &Metrics) -> Result<Response, (StatusCode, String)> {
    let body = timeout(READ_TIMEOUT, to_bytes(body, MAX_REVIEW_BYTES))
        .await
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time".to_owned()))?
        .map_err(|error| {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("cannot read the review: {error}"))
        })?;
    let answer = tokio::task::spawn_blocking(move || answer(&body))
        .await
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("not a ConversionReview: {error}")))?;
    metrics.converted(answer.response.result["status"] == "Success");
    Ok(Json(answer).into_response())
}

// kube's review types parse every object in full, which is slower and fails on deep values.
#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: String,
    #[serde(borrow)]
    objects: Vec<&'a RawValue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    api_version: &'static str,
    kind: &'static str,
    response: Converted,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Converted {
    uid: String,
    result: Value,
    converted_objects: Vec<Box<RawValue>>,
}

fn answer(review: &[u8]) -> serde_json::Result<Answer> {
    let Review { request } = serde_json::from_slice(review)?;
    let converted = request
        .objects
        .iter()
        .map(|object| conversion::convert(object, &request.desired_api_version));
    let (result, converted_objects) = match converted.collect() {
        Ok(objects) => (json!({"status": "Success"}), objects),
        Err(error) => {
            tracing::warn!(%error, "conversion failed");
            (json!({"status": "Failure", "message": error.to_string()}), Vec::new())
        }
    };
    let response = Converted { uid: request.uid, result, converted_objects };
    Ok(Answer { api_version: "apiextensions.k8s.io/v1", kind: "ConversionReview", response })
}

/// Shakes hands off the accept loop, so that a silent client delays no other.
struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    // Without it a small answer can wait 40 ms for an acknowledgement; failing costs only that.
                    let _ = stream.set_nodelay(true);
                    let handshake = timeout(HANDSHAKE_TIMEOUT, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = done {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
