//! The real Argo CD beside the shared cluster, and an Application of it with a Git repository of its own.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use hrr_testbed::{GitServer, Process, lock};

use super::*;

const APPLICATION: &str = "applications.argoproj.io";

/// Redis, the repo server, the application controller and the API server.
pub struct ArgoCd {
    home: Test,
    server: Port,
    processes: Mutex<Vec<Process>>,
    _ports: [Port; 5],
}

/// An Argo CD that tracks by annotation, as it does by default.
pub static BY_ANNOTATION: LazyLock<ArgoCd> = LazyLock::new(|| ArgoCd::start("annotation"));
/// One that tracks by label, as it did before 3.0.
pub static BY_LABEL: LazyLock<ArgoCd> = LazyLock::new(|| ArgoCd::start("label"));

impl ArgoCd {
    fn start(tracking: &str) -> Self {
        require_only_loopback();
        let home = Test::new();
        configure(&home, tracking);
        let (server, ports) = (Port::reserve().must(), [(); 5].map(|()| Port::reserve().must()));
        let [redis, repo, repo_metrics, metrics, server_metrics] =
            ports.each_ref().map(|port| port.address().port());

        let sandbox = home.cluster().sandbox();
        let start = |name: &str, command: &mut Command, args: String, port: u16| {
            let name = format!("{name}-{tracking}");
            let mut process = sandbox.spawn(&name, command.args(args.split(' '))).must();
            process.wait_until(|| Ok(TcpStream::connect(("127.0.0.1", port)).map(drop)?)).must();
            process
        };
        let part = |name: &str, args: String, port: u16| {
            let args = format!("{args} --redis=127.0.0.1:{redis} --logformat=text");
            start(name, &mut part_command(&home, name), args, port)
        };
        let client =
            format!("-n {} --repo-server=127.0.0.1:{repo} --repo-server-plaintext", home.ns);
        let port = server.address().port();
        let processes = vec![
            start(
                "redis",
                &mut home.cluster().command(named_by("HRR_TEST_REDIS")),
                format!("--bind 127.0.0.1 --port {redis} --dbfilename {tracking}.rdb"),
                redis,
            ),
            part(
                "argocd-repo-server",
                format!(
                    "--address=127.0.0.1 --port={repo} --metrics-address=127.0.0.1 \
                     --metrics-port={repo_metrics} --disable-tls --client-ca-path="
                ),
                repo,
            ),
            part(
                "argocd-application-controller",
                format!(
                    "{client} --commit-server=127.0.0.1:1 --metrics-port={metrics} \
                     --persist-resource-health"
                ),
                metrics,
            ),
            part(
                "argocd-server",
                format!(
                    "{client} --address=127.0.0.1 --port={port} --metrics-port={server_metrics} \
                     --dex-server=127.0.0.1:1 --insecure --disable-auth"
                ),
                port,
            ),
        ];
        Self { home, server, processes: Mutex::new(processes), _ports: ports }
    }

    /// A namespace, a repository and the example Application for them, which is named like the namespace and is not
    /// yet created.
    pub fn application(&'static self) -> Application {
        let (t, git) = (self.home.neighbour(), GitServer::start().must());
        let mut manifest = example("deploy/argocd/application.yaml");
        let ours = json!({
            "metadata": {"name": t.ns, "namespace": self.home.ns},
            "spec": {"source": {"repoURL": git.url()}, "destination": {"namespace": t.ns}},
        });
        json_patch::merge(&mut manifest, &ours);
        Application { t, git, manifest, argo: self }
    }
}

/// The application controller serves its metrics on every interface, and has no flag against that.
fn require_only_loopback() {
    let table = std::fs::read_to_string("/proc/self/net/dev").unwrap();
    let interfaces = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    assert_eq!(
        interfaces.collect::<Vec<_>>(),
        ["lo"],
        "run this in a network namespace that has only loopback: see docs/testing.md"
    );
}

fn configure(home: &Test, tracking: &str) {
    for kind in ["application", "applicationset", "appproject"] {
        let file = named_by("HRR_TEST_ARGOCD_CRDS").join(format!("{kind}-crd.yaml"));
        home.kubectl(&format!("apply --server-side -f {}", file.display())).ok();
        eventually(|| home.api().list(&format!("{kind}s.argoproj.io"), &home.ns, ""));
    }
    let metadata = |name| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    home.apply(json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm"),
        "data": {"application.resourceTrackingMethod": tracking},
    }));
    let settings = home.file("argocd-cm.yaml", project_file(SETTINGS));
    home.kubectl(&format!("patch configmap argocd-cm --patch-file {settings}")).ok();
    home.apply(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"),
        "stringData": {"server.secretkey": "for tests"},
    }));
    home.apply(json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    }));
}

/// One of the programs in Argo CD's binary, with its files in the cluster's folder.
fn part_command(home: &Test, name: &str) -> Command {
    let cluster = home.cluster();
    let folder = cluster.sandbox().path().join(format!("{}-{name}", home.ns));
    let mut command = cluster.command(named_by("HRR_TEST_ARGOCD"));
    for variable in [
        "TMPDIR",
        "ARGOCD_GNUPGHOME",
        "ARGOCD_GPG_DATA_PATH",
        "ARGOCD_SSH_DATA_PATH",
        "ARGOCD_TLS_DATA_PATH",
        "ARGOCD_PLUGINSOCKFILEPATH",
    ] {
        let path = folder.join(variable.to_lowercase());
        std::fs::create_dir_all(&path).unwrap();
        command.env(variable, path);
    }
    command
        .env("ARGOCD_BINARY_NAME", name)
        .env("ARGOCD_ASK_PASS_SOCK", folder.join("askpass"))
        .env("ARGOCD_FAKE_IN_CLUSTER", "true")
        .env("ARGOCD_GPG_ENABLED", "false")
        .env("PATH", path_with_helm(&folder, &cluster.programs().helm));
    command
}

/// A `PATH` on which this program is the `helm`, by a link in `folder`.
pub fn path_with_helm(folder: &Path, helm: &Path) -> std::ffi::OsString {
    std::os::unix::fs::symlink(helm, folder.join("helm")).unwrap();
    let rest = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths([PathBuf::from(folder)].into_iter().chain(std::env::split_paths(&rest)))
        .unwrap()
}

/// An Application with automated sync, selfHeal and prune.
pub struct Application {
    /// Its destination.
    pub t: Test,
    /// Its repository.
    pub git: GitServer,
    /// What [`Self::create`] applies.
    pub manifest: Value,
    argo: &'static ArgoCd,
}

impl Application {
    /// Applies the manifest.
    pub fn create(&self) {
        self.argo.home.apply(self.manifest.clone());
    }

    /// Commits these files as all that the example's folder holds.
    pub fn commit(&self, files: &[&str]) {
        let folder = "hello";
        self.git.git(&["rm", "-rq", "--ignore-unmatch", folder]).must();
        for (index, text) in files.iter().enumerate() {
            self.git.write(&format!("{folder}/{index}.yaml"), text).must();
        }
        self.git.commit().must();
    }

    /// Has Argo CD look at Git and the cluster again, and waits until it has.
    #[track_caller]
    pub fn refresh(&self) -> &Self {
        let key = "argocd.argoproj.io/refresh";
        self.patch(json!({"metadata": {"annotations": {key: "normal"}}}));
        self.wait(|application| application["metadata"]["annotations"][key].is_null());
        self
    }

    /// Waits until it is Synced, with no sync under way, and has this health.
    #[track_caller]
    pub fn wait_synced(&self, health: &str) -> Value {
        self.wait(|application| {
            let status = &application["status"];
            status["sync"]["status"] == "Synced"
                && status["health"]["status"] == health
                && application["operation"].is_null()
        })
    }

    /// Waits until it satisfies `holds`.
    #[track_caller]
    pub fn wait(&self, holds: impl Fn(&Value) -> bool) -> Value {
        self.argo.home.wait(APPLICATION, &self.t.ns, holds)
    }

    /// Sends it a merge patch.
    #[track_caller]
    pub fn patch(&self, patch: Value) {
        self.argo.home.patch(APPLICATION, &self.t.ns, patch);
    }

    /// Deletes it, and waits until it is gone.
    #[track_caller]
    pub fn delete(&self) {
        self.argo.home.delete(APPLICATION, &self.t.ns);
        self.argo.home.wait_gone(APPLICATION, &self.t.ns);
    }

    /// Runs Argo CD's command line against its API server.
    #[track_caller]
    pub fn argocd(&self, args: &str) -> Ran {
        let mut command = self.t.cluster().command(named_by("HRR_TEST_ARGOCD"));
        command.env("ARGOCD_BINARY_NAME", "argocd").args(args.split_whitespace());
        Ran::of(command.args(["--plaintext", "--server", &self.argo.server.to_string()]))
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log: String = lock(&self.argo.processes).iter().map(Process::log).collect();
            let notable = |line: &&str| line.contains(&self.t.ns) && line.contains("level=error");
            let lines: Vec<_> = log.lines().filter(notable).take(20).collect();
            eprintln!("--- Argo CD's complaints about {}\n{}", self.t.ns, lines.join("\n"));
        }
    }
}
