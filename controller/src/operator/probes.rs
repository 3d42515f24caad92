//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::{Lifecycle, Metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    lifecycle: watch::Receiver<Lifecycle>,
) {
    // Readiness routes conversions to this replica, so it depends on neither the Lease nor the state of the CRD.
    let ready = async move || match *lifecycle.borrow() {
        Lifecycle::Standby | Lifecycle::Leading => (StatusCode::OK, "ok\n"),
        Lifecycle::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        Lifecycle::Draining | Lifecycle::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
    };
    let routes =
        Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).route(
            "/metrics",
            get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.encode())),
        );
    // Serving retries a failed accept, and so never ends.
    let _ = axum::serve(listener, routes).await;
}
