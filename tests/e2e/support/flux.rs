//! The real Flux, for opt-in tests.

use hrr_testbed::Process;

use super::*;

/// Flux's helm-controller and source-controller, which run until this is dropped.
pub struct Flux {
    _controllers: [Process; 2],
    _ports: [Port; 5],
}

impl Test {
    /// Installs Flux's CRDs in a private cluster, and starts its controllers on loopback. The HelmRepository `charts`
    /// is the test's repository, so publish charts first.
    #[track_caller]
    pub fn start_flux(&self) -> Flux {
        for file in std::fs::read_dir(named_by("HRR_TEST_FLUX_CRDS")).unwrap() {
            let file = file.unwrap().path();
            if file.to_string_lossy().contains(".toolkit.fluxcd.io_") {
                self.kubectl(&format!("apply --server-side -f {}", file.display())).ok();
            }
        }
        self.kubectl("wait crd --all --for condition=Established --timeout 2m").ok();

        let (cluster, ports) = (self.cluster(), [(); 5].map(|()| Port::reserve().must()));
        let storage = cluster.sandbox().path().join("flux-storage");
        std::fs::create_dir(&storage).unwrap();
        let mut source = cluster.command(named_by("HRR_TEST_FLUX_SOURCE_CONTROLLER"));
        source
            .args([format!("--metrics-addr={}", ports[0]), format!("--health-addr={}", ports[1])])
            .args(["addr", "adv-addr"].map(|flag| format!("--storage-{flag}={}", ports[2])))
            .arg("--storage-path")
            .arg(storage);
        let mut helm = cluster.command(named_by("HRR_TEST_FLUX_HELM_CONTROLLER"));
        helm.args([format!("--metrics-addr={}", ports[3]), format!("--health-addr={}", ports[4])]);
        let controllers = [("source-controller", source), ("helm-controller", helm)]
            .map(|(name, mut command)| cluster.sandbox().spawn(name, &mut command).must());
        self.apply(json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "charts"},
            "spec": {"url": self.repository.url(), "interval": "1h"},
        }));
        Flux { _controllers: controllers, _ports: ports }
    }
}
