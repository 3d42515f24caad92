//! The context of one fetch: its credentials, the cache entries that it may see, and its tenant's share of downloads
//! and threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use url::Url;

use crate::cache::{Cache, Freshness, Key, Loaded, Weigh};
use crate::charts::Charts;
use crate::gate::Gates;
use crate::net::Network;
use crate::policy::Prefixes;
use crate::{Credentials, Error, ErrorKind, Options, limits};

/// What all fetches have in common.
pub(crate) struct Shared {
    pub network: Network,
    pub prefixes: Prefixes,
    pub charts: Charts,
    pub memory: Cache,
    pub disk: Cache,
    pub timeout: Duration,
    server_downloads: Gates,
    tenant_downloads: Gates,
    tenant_jobs: Gates,
    jobs: Gates,
}

impl Shared {
    pub fn new(options: Options) -> Result<Shared, Error> {
        Ok(Shared {
            network: Network::new(options.allowed_nets, &options.proxies)?,
            prefixes: Prefixes::parse(&options.allowed_prefixes)?,
            charts: Charts::default(),
            memory: Cache::new(options.cache_bytes),
            disk: Cache::new(options.disk_cache_bytes),
            timeout: options.timeout,
            server_downloads: Gates::new(limits::DOWNLOADS_PER_TENANT_AND_SERVER),
            tenant_downloads: Gates::new(limits::DOWNLOADS_PER_TENANT),
            tenant_jobs: Gates::new(limits::JOBS_PER_TENANT),
            jobs: Gates::new(limits::JOBS),
        })
    }
}

#[derive(Clone)]
pub(crate) struct Context {
    pub shared: Arc<Shared>,
    pub credentials: Credentials,
    /// The scheme, host and port of the source, which its password and client certificate are for.
    home: Arc<str>,
    /// Equal for two fetches only if they would present the same credentials to every server, and trust the same.
    holder: Arc<str>,
    tenant: Arc<str>,
    freshness: Freshness,
    /// Whether this fetch is already inside a load. Nested loads skip the queue, or they could wait for the place that
    /// the outer load holds.
    admitted: bool,
}

impl Context {
    pub fn new(
        shared: &Arc<Shared>,
        credentials: &Credentials,
        source: &Url,
        tenant: &str,
        freshness: Freshness,
    ) -> Self {
        let home = crate::net::origin(source);
        let holder = credentials
            .fingerprint()
            .map(|fingerprint| format!("{fingerprint} {home}"))
            .unwrap_or_default();
        Context {
            shared: shared.clone(),
            credentials: credentials.clone(),
            home: home.into(),
            holder: holder.into(),
            tenant: tenant.into(),
            freshness,
            admitted: false,
        }
    }

    pub fn is_home(&self, url: &Url) -> bool {
        crate::net::origin(url) == *self.home
    }

    pub fn with_freshness(&self, freshness: Freshness) -> Context {
        Context { freshness, ..self.clone() }
    }

    /// The last `V` called `name` that these credentials loaded, however old.
    pub fn peek<V: Weigh>(&self, name: &str) -> Option<Arc<V>> {
        self.shared.memory.peek(&Key::of::<V>(self.holder.clone(), name))
    }

    /// The `V` called `name`, from memory or from `load`, which is handed the previous one.
    pub async fn cached<V, Load>(
        &self,
        name: &str,
        load: impl FnOnce(Context, Option<Arc<V>>) -> Load,
    ) -> Result<Arc<V>, Error>
    where
        V: Weigh,
        Load: Future<Output = Result<Loaded<V>, Error>> + Send + 'static,
    {
        self.cached_in(&self.shared.memory, name, load).await
    }

    pub async fn cached_in<V, Load>(
        &self,
        cache: &Cache,
        name: &str,
        load: impl FnOnce(Context, Option<Arc<V>>) -> Load,
    ) -> Result<Arc<V>, Error>
    where
        V: Weigh,
        Load: Future<Output = Result<Loaded<V>, Error>> + Send + 'static,
    {
        let admit = || async {
            if self.admitted {
                return None;
            }
            let server =
                self.shared.server_downloads.enter(&format!("{} {}", self.home, self.tenant)).await;
            Some((server, self.shared.tenant_downloads.enter(&self.tenant).await))
        };
        let load = |previous| load(Context { admitted: true, ..self.clone() }, previous);
        cache.get(Key::of::<V>(self.holder.clone(), name), self.freshness, admit, load).await
    }

    /// Runs `job` off the async threads, on a stack deep enough to parse a chart.
    pub async fn compute<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Overdue) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let permits =
            (self.shared.tenant_jobs.enter(&self.tenant).await, self.shared.jobs.enter("").await);
        let overdue = Overdue::default();
        let signal = overdue.clone();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("hrr-source".into())
            .stack_size(hrr_render::STACK_BYTES);
        let spawned = thread.spawn(move || {
            let _permits = permits;
            _ = sender.send(job(&signal));
        });
        spawned.map_err(|cause| {
            ErrorKind::Unavailable.because(format!("cannot start a thread: {cause}"))
        })?;
        match tokio::time::timeout(self.shared.timeout, receiver).await {
            Ok(result) => result.map_err(|_| Error::interrupted())?,
            Err(_) => {
                overdue.0.store(true, Ordering::Relaxed);
                Err(ErrorKind::TooLarge
                    .because(format!("not unpacked within {:?}", self.shared.timeout)))
            }
        }
    }
}

/// A flag that is set when nobody waits for a job any longer.
#[derive(Clone, Default)]
pub(crate) struct Overdue(Arc<AtomicBool>);

impl Overdue {
    pub fn flag(&self) -> &AtomicBool {
        &self.0
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.0.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }
}
