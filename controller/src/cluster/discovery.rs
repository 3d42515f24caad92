//! Keeps one [`Catalog`] current for the whole operator, by watching what can change it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hrr_objects::{Catalog, kinds};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{sleep, timeout};

use super::watches::Sink;
use super::{ApiError, Client, View, Watches};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The server updates discovery a moment after the CRD or APIService, so one change is followed by several fetches.
/// The last pause repeats: nothing announces a new server version.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(10),
];
/// How long to wait after a change, so that a burst of changes causes one fetch.
const GATHER: Duration = Duration::from_millis(50);

/// Asks the server what it serves, in three requests.
pub async fn fetch_catalog(client: &Client) -> Result<Catalog, ApiError> {
    let (version, core, named) = futures::try_join!(
        client.fetch("/version", "application/json"),
        client.fetch("/api", AGGREGATED),
        client.fetch("/apis", AGGREGATED),
    )?;
    Ok(Catalog::new(version, [core, named]))
}

/// The current catalog.
pub struct Discovery {
    client: Client,
    catalog: watch::Sender<Arc<Catalog>>,
    outdated: AtomicBool,
    changed: Notify,
    fetching: Mutex<()>,
}

impl Discovery {
    /// Nothing is fetched until it is asked for.
    pub fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client,
            catalog: watch::Sender::default(),
            outdated: AtomicBool::new(true),
            changed: Notify::new(),
            fetching: Mutex::new(()),
        })
    }

    /// A catalog that reflects every change seen so far.
    pub async fn current(&self) -> Result<Arc<Catalog>, ApiError> {
        let _alone = self.fetching.lock().await;
        if self.outdated.swap(false, Ordering::SeqCst) {
            let fetched = fetch_catalog(&self.client).await.inspect_err(|_| self.invalidate())?;
            if **self.catalog.borrow() != fetched {
                self.catalog.send_replace(Arc::new(fetched));
            }
        }
        Ok(self.catalog.borrow().clone())
    }

    /// Makes the next [`Discovery::current`] ask the server.
    fn invalidate(&self) {
        self.outdated.store(true, Ordering::SeqCst);
    }

    /// Tells of every new catalog.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// Follows the cluster for as long as it is polled.
    pub async fn follow(self: Arc<Self>, watches: &Watches) {
        let this = self.clone();
        let sink: Sink = Arc::new(move |_| {
            this.invalidate();
            this.changed.notify_one();
        });
        let (crds, services) = (kinds::CRD.target("", ""), kinds::API_SERVICE.target("", ""));
        let _subscriptions = futures::join!(
            watches.subscribe(&crds, View::Metadata, sink.clone()),
            watches.subscribe(&services, View::Metadata, sink),
        );
        let mut quiet = 0;
        loop {
            if timeout(PAUSES[quiet], self.changed.notified()).await.is_ok() {
                quiet = 0;
                sleep(GATHER).await;
            } else {
                quiet = (quiet + 1).min(PAUSES.len() - 1);
                self.invalidate();
            }
            if let Err(error) = self.current().await {
                tracing::warn!(%error, "cannot discover the cluster's APIs");
                quiet = quiet.min(PAUSES.len() - 2);
            }
        }
    }
}
