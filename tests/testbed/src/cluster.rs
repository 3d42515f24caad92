//! etcd, an API server with RBAC, a controller manager and the stand-in node, all on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde_json::json;

use crate::node::Node;
use crate::tls::Keys;
use crate::{Api, Call, Port, Process, Programs, Sandbox, audit, lock};

/// The administrator that tests, kubectl and Helm act as.
pub const ADMIN: &str = "admin";
/// A second administrator, so that the audit log tells the operator's requests from the test's.
pub const OPERATOR: &str = "operator";
/// The controller manager and the stand-in node.
const SYSTEM: &str = "control-plane";

/// How to start a [`Cluster`].
#[derive(Clone, Debug)]
pub struct ClusterOptions {
    /// More flags for kube-apiserver, such as `--version=v1.34.3+IKS`.
    pub api_server_args: Vec<String>,
    /// Whether to keep the audit log that [`Cluster::calls`] reads.
    pub audit: bool,
    /// Whether to run the controller manager and the stand-in node.
    pub controllers: bool,
    /// Leave out the stand-in node, because a real one will join.
    pub real_node: bool,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self { api_server_args: Vec::new(), audit: true, controllers: true, real_node: false }
    }
}

/// A running cluster. Dropping it, or the end of this process, removes every trace.
pub struct Cluster {
    // Fields drop in this order: clients before servers, and the folder last.
    controllers: Option<(Option<Node>, Process)>,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    etcd_ports: [Port; 2],
    port: Port,
    api: Api,
    keys: Keys,
    kubeconfig: PathBuf,
    audit: audit::Log,
    options: ClusterOptions,
    programs: Programs,
    sandbox: Sandbox,
}

impl Cluster {
    /// Starts a cluster, and returns when it is ready for a first release.
    pub fn start(options: ClusterOptions) -> Result<Self> {
        let (programs, sandbox, keys) = (Programs::get()?, Sandbox::new()?, Keys::generate()?);
        let (port, etcd_ports) = (Port::reserve()?, [Port::reserve()?, Port::reserve()?]);
        let etcd = sandbox.spawn("etcd", &mut etcd_command(&programs, &etcd_ports))?;

        keys.write(&sandbox)?;
        let user = |name| format!("{},{name},{name},system:masters\n", keys.token(name));
        sandbox.write("tokens.csv", [ADMIN, OPERATOR, SYSTEM].map(user).concat())?;
        sandbox
            .write("audit-policy.json", audit::policy(&[SYSTEM, "system:apiserver"]).to_string())?;

        let mut cluster = Self {
            controllers: None,
            api_server: Mutex::new(None),
            _etcd: etcd,
            etcd_ports,
            api: Api::new(format!("https://{port}"), &keys.ca, keys.token(ADMIN))?,
            port,
            keys,
            kubeconfig: PathBuf::new(),
            audit: audit::Log::new(sandbox.path().join("audit.log")),
            options,
            programs,
            sandbox,
        };
        cluster.kubeconfig =
            cluster.write_kubeconfig(ADMIN, cluster.api.url(), &cluster.token(ADMIN))?;
        cluster.start_api_server()?;
        if cluster.options.controllers {
            let manager = cluster.start_controller_manager()?;
            let stand_in = || Node::start(cluster.api.with_token(&cluster.token(SYSTEM)));
            let node = (!cluster.options.real_node).then(stand_in).transpose()?;
            cluster.controllers = Some((node, manager));
        }
        Ok(cluster)
    }

    /// A client that acts as [`ADMIN`].
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The kubeconfig of [`ADMIN`].
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The token of [`ADMIN`] or [`OPERATOR`].
    pub fn token(&self, user: &str) -> String {
        self.keys.token(user)
    }

    /// Writes `NAME.kubeconfig` for a token, and for this cluster's URL or a proxy's.
    pub fn write_kubeconfig(&self, name: &str, server: &str, token: &str) -> Result<PathBuf> {
        let ca = self.sandbox.path().join("ca.crt");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": {"server": server, "certificate-authority": ca}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
            "current-context": "testbed",
        });
        self.sandbox.write(&format!("{name}.kubeconfig"), config.to_string())
    }

    /// The cluster's folder and process group, for files and programs that should go when it does.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The real programs.
    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    /// A client program that acts as [`ADMIN`], and keeps its caches and settings in the cluster's folder.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.sandbox.path()).env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// The audited requests so far that `wanted` accepts, oldest first.
    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Result<Vec<Call>> {
        self.audit.calls(wanted)
    }

    /// The API server's process id, while it runs.
    pub fn api_server_id(&self) -> Option<u32> {
        lock(&self.api_server).as_ref().map(Process::id)
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&self) {
        lock(&self.api_server).take();
    }

    /// Starts the API server on its usual port, killing one that runs, and waits until it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        self.start_api_server_with(&self.options.api_server_args)
    }

    /// The same, with these flags in place of [`ClusterOptions::api_server_args`].
    pub fn start_api_server_with(&self, args: &[String]) -> Result<()> {
        self.stop_api_server();
        let mut command = self.command(&self.programs.kube_apiserver);
        command
            .arg(format!("--etcd-servers=http://{}", self.etcd_ports[0]))
            .arg(format!("--secure-port={}", self.port.address().port()))
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ])
            .args(["--tls-cert-file=server.crt", "--tls-private-key-file=server.key"])
            .args([
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--allow-privileged",
            ])
            .args([
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
            ])
            .args([
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.96.0.0/16",
            ])
            // Webhooks are then reached by endpoint, not by Service address. Pods have none, so nothing leaves loopback.
            .arg("--enable-aggregator-routing")
            // No node lifecycle controller runs that would lift the taint.
            .arg("--disable-admission-plugins=TaintNodesByCondition");
        if self.options.audit {
            command.args(["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log"]);
            command.arg("--audit-log-maxsize=100000");
        }
        let mut server = self.sandbox.spawn("kube-apiserver", command.args(args))?;
        server.wait_until(|| self.api.request("GET", "/readyz", &[], None)?.success().map(drop))?;
        *lock(&self.api_server) = Some(server);
        Ok(())
    }

    fn start_controller_manager(&self) -> Result<Process> {
        let kubeconfig = self.write_kubeconfig(SYSTEM, self.api.url(), &self.token(SYSTEM))?;
        let mut command = self.command(&self.programs.kube_controller_manager);
        command
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args([
                "--secure-port=0",
                "--leader-elect=false",
                "--kube-api-qps=1000",
                "--kube-api-burst=2000",
            ])
            .args(["--service-account-private-key-file=accounts.key", "--root-ca-file=ca.crt"])
            .args(["--flex-volume-plugin-dir=flex", "--pvclaimbinder-sync-period=2s"])
            // The stand-in node sends no heartbeats.
            .arg("--controllers=*,-node-lifecycle-controller");
        let mut manager = self.sandbox.spawn("kube-controller-manager", &mut command)?;
        manager.wait_until(|| {
            self.api
                .get("ServiceAccount", "default", "default")?
                .context("there is no default account")?;
            // Rules reach `admin` through `edit` and `view`, a pass for each. Only `view` may read this resource.
            let admin =
                self.api.get("ClusterRole", "", "admin")?.context("there is no admin role")?;
            admin["rules"]
                .to_string()
                .contains("pods/status")
                .then_some(())
                .context("the admin role is incomplete")
        })?;
        Ok(manager)
    }
}

fn etcd_command(programs: &Programs, [client, peer]: &[Port; 2]) -> Command {
    let mut command = Command::new(&programs.etcd);
    command
        .args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"])
        // A lone member still waits out an election before it serves.
        .args(["--heartbeat-interval=20", "--election-timeout=100"])
        .args(
            ["--listen-client-urls", "--advertise-client-urls"]
                .map(|flag| format!("{flag}=http://{client}")),
        )
        .args(
            ["--listen-peer-urls", "--initial-advertise-peer-urls"]
                .map(|flag| format!("{flag}=http://{peer}")),
        )
        .arg(format!("--initial-cluster=default=http://{peer}"));
    command
}
