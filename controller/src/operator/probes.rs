//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::{Metrics, Phase};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    phase: watch::Receiver<Phase>,
) {
    // Readiness routes conversions to this replica, so it depends on neither the Lease nor the state of the CRD.
    let ready = async move || match *phase.borrow() {
        Phase::Standby | Phase::Leading => (StatusCode::OK, "ok\n"),
        Phase::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        Phase::Draining | Phase::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
    };
    let routes =
        Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).route(
            "/metrics",
            get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.encode())),
        );
    // Serving retries a failed accept, and so never ends.
    let _ = axum::serve(listener, routes).await;
}
