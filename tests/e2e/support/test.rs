//! One test's surroundings: a cluster with an operator, and a namespace and chart repository of its own.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use anyhow::Result;
use hrr_testbed::{Api, Cluster, ClusterOptions, lock, tail};

use super::*;

/// The binary under test.
pub const HRR: &str = env!("CARGO_BIN_EXE_hrr");

/// How a private cluster differs from the shared one.
#[derive(Default)]
pub struct Setup<'a> {
    /// More flags for kube-apiserver.
    pub api_server_args: &'a [&'a str],
    /// More flags for `hrr run`.
    pub operator_args: &'a [&'a str],
    /// Lead the operator through [`Test::proxy`].
    pub proxy: bool,
    /// Leave it to the test to start the operator. Until then there is no CRD.
    pub operator_stopped: bool,
    /// Leave it to the test to bring a node.
    pub real_node: bool,
}

struct World {
    operator: Mutex<Operator>,
    proxy: Option<Proxy>,
    /// They outlive their tests, so that no URL which the operator has cached comes to mean another repository.
    repositories: Mutex<Vec<Arc<Repository>>>,
    cluster: Arc<Cluster>,
    private: bool,
}

impl World {
    fn start(setup: &Setup, private: bool) -> Result<Arc<Self>> {
        let owned = |args: &[&str]| args.iter().map(ToString::to_string).collect();
        let options = ClusterOptions {
            api_server_args: owned(setup.api_server_args),
            real_node: setup.real_node,
            ..ClusterOptions::default()
        };
        let cluster = Arc::new(Cluster::start(options)?);
        let proxy = setup.proxy.then(|| Proxy::start(&cluster)).transpose()?;
        let mut operator = Operator::new(&cluster, HRR)?;
        operator.args = owned(setup.operator_args);
        if let Some(proxy) = &proxy {
            operator.kubeconfig = proxy.kubeconfig().to_owned();
        }
        if !setup.operator_stopped {
            operator.start()?;
        }
        Ok(Arc::new(Self {
            operator: Mutex::new(operator),
            proxy,
            repositories: Mutex::default(),
            cluster,
            private,
        }))
    }
}

/// The handle that every helper hangs on. If the test fails, it prints what the operator logged about it.
pub struct Test {
    /// The namespace. It says nothing of the test's name, which would show up in messages that the test searches.
    pub ns: String,
    /// The chart repository.
    pub repository: Arc<Repository>,
    world: Arc<World>,
}

impl Test {
    /// A namespace in the shared cluster. Cluster-scoped objects need a name that holds `ns`, and CRDs [`Self::group`].
    #[track_caller]
    pub fn new() -> Self {
        static SHARED: LazyLock<Result<Arc<World>>> =
            LazyLock::new(|| World::start(&Setup::default(), false));
        Self::inside(SHARED.as_ref().map_err(|error| anyhow::anyhow!("{error:#}")).must().clone())
    }

    /// A cluster and operator of its own, for a test that stops either or that needs the whole cluster to hold still.
    #[track_caller]
    pub fn private() -> Self {
        Self::private_with(Setup::default())
    }

    /// The same, set up differently.
    #[track_caller]
    pub fn private_with(setup: Setup) -> Self {
        Self::inside(World::start(&setup, true).must())
    }

    /// Another namespace and repository in the same cluster.
    #[track_caller]
    pub fn neighbour(&self) -> Self {
        Self::inside(self.world.clone())
    }

    #[track_caller]
    fn inside(world: Arc<World>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        let ns = format!("test-{:04}", COUNT.fetch_add(1, Ordering::Relaxed));
        let repository = Arc::new(Repository::start().must());
        lock(&world.repositories).push(repository.clone());
        let test = Self { ns, repository, world };
        test.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": test.ns}}));
        // Pods are refused until it exists.
        test.wait_present("ServiceAccount", "default");
        test
    }

    /// An API group that no other test uses.
    pub fn group(&self) -> String {
        format!("{}.example.com", self.ns)
    }

    /// The cluster.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.world.cluster
    }

    /// The administrator's client.
    pub fn api(&self) -> &Api {
        self.world.cluster.api()
    }

    /// A private cluster's operator, to `stop`, `kill` and `start`.
    #[track_caller]
    pub fn operator(&self) -> MutexGuard<'_, Operator> {
        assert!(self.world.private, "other tests use this operator: begin with Test::private()");
        lock(&self.world.operator)
    }

    /// Ends the operator with SIGTERM, so that its successor need not wait for the Lease, and starts it again.
    #[track_caller]
    pub fn restart_operator(&self) {
        let mut operator = self.operator();
        operator.stop().must();
        operator.start().must();
    }

    /// A further replica with the same flags, not yet started.
    #[track_caller]
    pub fn another_operator(&self) -> Operator {
        let mut replica = Operator::new(self.cluster(), HRR).must();
        replica.args = self.operator().args.clone();
        replica
    }

    /// The operator's whole log.
    pub fn operator_log(&self) -> String {
        lock(&self.world.operator).log()
    }

    /// The operator's `/metrics`.
    #[track_caller]
    pub fn metrics(&self) -> String {
        lock(&self.world.operator).get("/metrics").must()
    }

    /// The proxy between the operator and the API server.
    #[track_caller]
    pub fn proxy(&self) -> &Proxy {
        self.world.proxy.as_ref().expect("begin with Setup { proxy: true, .. }")
    }

    /// The operator's requests so far, oldest first: in the shared cluster those in this namespace, and in a private
    /// one all but those for Leases.
    #[track_caller]
    pub fn calls(&self) -> Vec<Call> {
        let ours = |call: &Call| {
            if self.world.private { call.resource != "leases" } else { call.namespace == self.ns }
        };
        self.cluster().calls(|call| call.user == OPERATOR && ours(call)).must()
    }

    /// Those of [`Self::calls`] that ask for a change.
    #[track_caller]
    pub fn writes(&self) -> Vec<Call> {
        self.calls().into_iter().filter(Call::is_write).collect()
    }

    /// The writes made while `action` runs.
    #[track_caller]
    pub fn writes_during<T>(&self, action: impl FnOnce() -> T) -> Vec<Call> {
        let before = self.writes().len();
        action();
        self.writes().split_off(before)
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.operator_log();
            let ours = |line: &&str| {
                self.world.private || line.contains(&self.ns) || line.contains("panicked")
            };
            let lines = tail(log.lines().filter(ours), 60);
            eprintln!("--- the operator's log for {}\n{lines}", self.ns);
        }
    }
}
