//! Everything around the reconciler: the operator's own CRD, its webhook, probes, metrics and Lease.
//!
//! Every replica serves the webhook and looks after the CRD. Only the holder of the Lease reconciles, and it starts
//! only after the webhook is served.

mod certificate;
mod leader;
mod metrics;
mod own_crd;
mod probes;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use hrr_crd::definition::Webhook;
use hrr_objects::kinds;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::certificate::Certificates;
use self::leader::Election;
pub use self::metrics::Metrics;
use self::own_crd::Keeper;
pub use self::own_crd::{Completeness, CrdState, OwnCrd, strip_managed_fields};
use crate::cluster::{self, ApiError, Client};

/// The name of the webhook's Service in charts/hrr.
pub const DEFAULT_SERVICE: &str = "hrr";

/// How long a stopping pod goes on serving the webhook, while its address leaves the Service.
const DRAIN: Duration = Duration::from_secs(5);

/// How to run the operator.
pub struct Settings {
    /// The operator's own connection to the cluster.
    pub config: kube::Config,
    /// Where its certificate and Lease live.
    pub namespace: String,
    /// The webhook's socket.
    pub webhook_listener: TcpListener,
    /// How the API server reaches that socket.
    pub webhook: Webhook,
    /// The socket for metrics and probes.
    pub metrics_listener: TcpListener,
    /// How long a webhook certificate is valid.
    pub certificate_lifetime: Duration,
    /// The labels of the resources in this shard.
    pub selector: Option<String>,
}

/// Runs until SIGTERM or SIGINT. For each term as leader it calls `reconcile`, and drops the future when the term ends.
pub async fn run<F: Future<Output = anyhow::Result<()>>>(
    settings: Settings,
    reconcile: impl Fn(Arc<Metrics>, OwnCrd) -> F,
) -> anyhow::Result<()> {
    let Settings {
        mut config,
        namespace,
        webhook_listener,
        webhook,
        metrics_listener,
        selector,
        ..
    } = settings;
    // Each caller here retries on its own schedule. The client's retries could outlast a Lease.
    config.default_retry = false;
    let pool = cluster::connect(config)?;
    let client = Client::new(pool.clone());
    let mut stop = std::pin::pin!(stop_signal()?);
    let webhook_address = webhook_listener.local_addr()?;
    let metrics_address = metrics_listener.local_addr()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %webhook_address, %metrics_address, namespace, "starting");

    let election = Election::new(client.clone(), &namespace, selector.as_deref(), webhook_address);
    let metrics = Arc::new(Metrics::new(election.lease_name()));
    let (lifecycle, lifecycle_watch) = watch::channel(Lifecycle::Starting);
    tokio::spawn(probes::serve(metrics_listener, metrics.clone(), lifecycle_watch.clone()));

    let certificates =
        Certificates::new(client.clone(), &namespace, &webhook, settings.certificate_lifetime)?;
    let server = webhook::serve(
        webhook_listener,
        certificates.server_config()?,
        metrics.clone(),
        lifecycle_watch.clone(),
    );
    let server = tokio::spawn(server);
    let behind_service = matches!(webhook, Webhook::Service { .. });
    let (mut keeper, own_crd) =
        Keeper::new(pool, certificates, webhook, selector.is_some(), metrics.clone());

    let start = async {
        ensure_namespace(&client, &namespace).await?;
        keeper.start().await?;
        check_selector(&client, selector.as_deref()).await
    };
    tokio::select! {
        started = start => started?,
        () = &mut stop => return Ok(()),
    }
    tokio::spawn(keeper.run(lifecycle_watch));

    let terms = async {
        loop {
            lifecycle.send_replace(Lifecycle::Standby);
            let mut term = election.win().await;
            lifecycle.send_replace(Lifecycle::Leading);
            metrics.set_leading(true);
            tokio::select! {
                biased;
                () = term.lost() => {}
                ended = reconcile(metrics.clone(), own_crd.clone()) => return ended,
            }
            metrics.set_leading(false);
        }
    };
    let outcome = tokio::select! {
        ended = terms => ended.context("the reconciler stopped"),
        () = &mut stop => Ok(()),
    };

    tracing::info!("stopping");
    lifecycle.send_replace(Lifecycle::Draining);
    metrics.set_leading(false);
    election.resign().await;
    if behind_service {
        tokio::time::sleep(DRAIN).await;
    }
    lifecycle.send_replace(Lifecycle::Stopped);
    // Conversions under way get a moment to finish.
    let _ = tokio::time::timeout(Duration::from_secs(2), server).await;
    outcome
}

/// Where a replica is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lifecycle {
    Starting,
    Standby,
    Leading,
    Draining,
    Stopped,
}

fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn ensure_namespace(client: &Client, name: &str) -> anyhow::Result<()> {
    let target = kinds::NAMESPACE.target("", name);
    let found = client.get_metadata(&target).await;
    if found.with_context(|| format!("cannot read the namespace {name}"))?.is_some() {
        return Ok(());
    }
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    match client.create(&target, &namespace).await {
        Ok(_) | Err(ApiError { code: 409, .. }) => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot create the namespace {name}")),
    }
}

/// Lets the API server judge the selector. Any other failure is the reconciler's to retry.
async fn check_selector(client: &Client, selector: Option<&str>) -> anyhow::Result<()> {
    let Some(selector) = selector else { return Ok(()) };
    let query = [("labelSelector", selector), ("limit", "1")];
    match client.list_metadata(&kinds::RESOURCE, "", &query).await {
        Err(error) if error.code == 400 => anyhow::bail!("invalid --selector: {error}"),
        _ => Ok(()),
    }
}
