//! containerd, a kubelet, kube-proxy and a scheduler, inside the namespaces that isolate.sh makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hrr_testbed::Process;
use sha2::{Digest, Sha256};

use crate::support::*;

/// The node's address, on the bridge that its pods share.
pub const ADDRESS: &str = "10.200.0.1";
const PODS: &str = "10.200.0.0/24";
const PAUSE: &str = "localhost/pause:test";

/// Whether this process is isolated. If it is not, runs the calling test again where it is, and fails if that fails.
pub fn is_isolated() -> bool {
    if std::env::var_os("HRR_TEST_NODE_STATE").is_some() && std::os::unix::process::parent_id() == 1
    {
        return true;
    }
    let status = Command::new("bash")
        .arg(project_path("tests/e2e/real_node/isolate.sh"))
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()])
        .status()
        .unwrap();
    assert!(status.success(), "the isolated run failed");
    false
}

/// A cluster whose one node runs containers.
pub struct Node {
    processes: Vec<Process>,
    /// A namespace in it.
    pub t: Test,
}

impl Node {
    pub fn start() -> Self {
        let api_server_args = &[
            // Only loopback and the bridge exist here.
            "--bind-address=0.0.0.0",
            &format!("--advertise-address={ADDRESS}"),
            "--endpoint-reconciler-type=lease",
            "--enable-aggregator-routing=false",
            "--kubelet-preferred-address-types=InternalIP",
        ];
        let setup =
            Setup { api_server_args, operator_stopped: true, real_node: true, ..Setup::default() };
        let mut node = Self { processes: Vec::new(), t: Test::private_with(setup) };
        node.start_containerd();
        node.add_image(
            PAUSE,
            &[("bin/sleep", busybox())],
            json!({"Entrypoint": ["/bin/sleep", "2147483647"]}),
        );
        node.start_kubernetes();
        node
    }

    /// Starts a program from `PATH` in the cluster's folder.
    pub fn spawn(&mut self, program: &str, args: &str) -> &mut Process {
        let cluster = self.t.cluster();
        let process = cluster
            .sandbox()
            .spawn(program, cluster.command(program).args(args.split_whitespace()));
        self.processes.push(process.must());
        self.processes.last_mut().unwrap()
    }

    /// Runs one to its end.
    pub fn run(&self, program: &str, args: &str) -> Ran {
        let cluster = self.t.cluster();
        Ran::of(
            cluster
                .command(program)
                .args(args.split_whitespace())
                .current_dir(cluster.sandbox().path()),
        )
    }

    /// Writes a file in that folder.
    pub fn write(&self, name: &str, data: impl AsRef<[u8]>) {
        let path = self.t.cluster().sandbox().path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, data).unwrap();
    }

    fn start_containerd(&mut self) {
        let bridge = json!({
            "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": PODS},
        });
        self.write(
            "cni/pods.conflist",
            json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string(),
        );
        let (plugins, networks) =
            (named_by("HRR_TEST_CNI"), self.t.cluster().sandbox().path().join("cni"));
        let unused = ["aufs", "btrfs", "zfs", "devmapper"]
            .map(|name| format!("io.containerd.snapshotter.v1.{name}"));
        let unused = [&unused[..], &["io.containerd.internal.v1.opt".into()]].concat();
        let config = format!(
            r#"version = 2
               disabled_plugins = {unused:?}
               [plugins."io.containerd.grpc.v1.cri"]
               sandbox_image = "{PAUSE}"
               restrict_oom_score_adj = true
               disable_apparmor = true
               cni = {{ bin_dir = {plugins:?}, conf_dir = {networks:?} }}"#
        );
        self.write("containerd.toml", config);
        let socket = Path::new("/run/containerd/containerd.sock");
        self.spawn("containerd", "-c containerd.toml")
            .wait_until(|| Ok(fs::metadata(socket).map(drop)?))
            .must();
    }

    fn start_kubernetes(&mut self) {
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "address": "127.0.0.1", "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs", "failCgroupV1": false, "failSwapOn": false, "protectKernelDefaults": true,
            // Nothing here asks for a lower score or a higher limit than the test was given.
            "oomScoreAdj": 0, "maxOpenFiles": 4096,
            "makeIPTablesUtilChains": false, "resolvConf": "", "volumePluginDir": "/var/lib/flex",
            // The images cannot be pulled again, however full the host's disk is.
            "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "100Mi"},
            "authentication": {"webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
        });
        let proxy = json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": self.t.cluster().kubeconfig()},
            "mode": "nftables", "clusterCIDR": PODS, "oomScoreAdj": 0,
            "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        });
        self.write("kubelet.json", kubelet.to_string());
        self.write("kube-proxy.json", proxy.to_string());
        let kubeconfig = format!("--kubeconfig={ADMIN}.kubeconfig");
        self.spawn("kube-scheduler", &format!("{kubeconfig} --secure-port=0 --leader-elect=false"));
        let api = self.t.api().clone();
        self.spawn("kubelet", &format!("{kubeconfig} --config=kubelet.json --node-ip={ADDRESS}"))
            .wait_until(|| {
                let node = api.get("Node", "", "node")?.context("the node has not joined")?;
                ensure!(
                    condition(&node, "Ready")["status"] == "True",
                    "{}",
                    condition(&node, "Ready")
                );
                Ok(())
            })
            .must();
        self.spawn("kube-proxy", "--config=kube-proxy.json");
    }

    /// Gives containerd an image of these files, each a path in the image and one on the host.
    pub fn add_image(&self, name: &str, files: &[(&str, PathBuf)], config: Value) {
        let folder = tempfile::tempdir().unwrap();
        let (root, layer) = (folder.path().join("root"), folder.path().join("layer.tar"));
        for (inside, source) in files {
            let path = root.join(inside.trim_start_matches('/'));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::copy(source, path).unwrap();
        }
        let tar = |args: &str| {
            Ran::of(Command::new("tar").args(args.split(' ')).current_dir(&folder)).ok()
        };
        tar("--mode=a+rX -cf layer.tar -C root .");
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(fs::read(layer).unwrap())));
        let config = json!({
            "architecture": "amd64", "os": "linux", "config": config,
            "rootfs": {"type": "layers", "diff_ids": [digest]},
        });
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        fs::write(folder.path().join("manifest.json"), manifest.to_string()).unwrap();
        tar("-cf image.tar manifest.json config.json layer.tar");
        let mut import = Command::new("ctr");
        Ran::of(
            import.args(["-n", "k8s.io", "images", "import", "image.tar"]).current_dir(&folder),
        )
        .ok();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let tail = |log: String, count: usize| {
                eprintln!("---\n{}", hrr_testbed::tail(log.lines(), count));
            };
            self.processes.iter().for_each(|process| tail(process.log(), 10));
            tail(self.t.kubectl("get pods,events -A").stdout, 60);
            let mut logs = Command::new("find");
            tail(
                Ran::of(logs.args(["/var/log/pods", "-type", "f", "-exec", "cat", "{}", "+"]))
                    .stdout,
                60,
            );
        }
    }
}

/// A static busybox, from `PATH`.
pub fn busybox() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("busybox"));
    candidates.find(|file| file.is_file()).context("there is no busybox on PATH").must()
}
