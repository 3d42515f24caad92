//! Flux's helm-controller and source-controller, with drift detection on.
//!
//! The releases of a namespace share one HelmChart, which is less work for Flux than the usual one for each.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hrr_testbed::{Port, Process, wait};
use serde_json::json;

use super::fleet::Fleet;
use super::{Args, Contender};
use crate::parallel::{WRITERS, in_parallel};
use crate::process;
use crate::watch::Progress;

pub struct Flux<'a> {
    fleet: &'a Fleet,
    controllers: [Process; 2],
    progress: Progress,
    _ports: Vec<Port>,
}

impl<'a> Flux<'a> {
    pub fn start(fleet: &'a Fleet, args: &Args, concurrency: usize) -> Result<Self> {
        let (programs, crds) = args
            .flux
            .as_ref()
            .zip(args.flux_crds.as_ref())
            .context("Flux needs --flux and --flux-crds")?;
        for file in fs::read_dir(crds)? {
            let definitions = hrr_render::parse_objects(&fs::read_to_string(file?.path())?)?;
            let is_flux = |crd: &&serde_json::Value| {
                crd["spec"]["group"].as_str().is_some_and(|group| group.ends_with("fluxcd.io"))
            };
            definitions.iter().filter(is_flux).try_for_each(|crd| fleet.stage.apply("", crd))?;
        }
        wait::until(Duration::from_secs(60), || {
            fleet.stage.api().list("HelmRelease", "", "").and(fleet.stage.api().list(
                "OCIRepository",
                "",
                "",
            ))
        })?;
        let (cluster, ports) =
            (&fleet.stage.cluster, (0..5).map(|_| Port::reserve()).collect::<Result<Vec<_>>>()?);
        let storage = cluster.sandbox().path().join("artifacts");
        fs::create_dir(&storage)?;
        let start = |name: &str, ports: &[Port], flags: &[String]| {
            let mut command = cluster.command(programs.canonicalize()?.join(name));
            command
                .args([
                    format!("--metrics-addr={}", ports[0]),
                    format!("--health-addr={}", ports[1]),
                ])
                .args(flags);
            let mut controller = cluster.sandbox().spawn(name, &mut command)?;
            let log = cluster.sandbox().path().join(format!("{name}.log"));
            controller.wait_until(|| {
                ensure!(fs::read_to_string(&log)?.contains("Starting workers"), "not started");
                Ok(())
            })?;
            anyhow::Ok(controller)
        };
        let source_flags = [
            format!("--storage-path={}", storage.display()),
            format!("--storage-addr={}", ports[4]),
            format!("--storage-adv-addr={}", ports[4]),
            "--concurrent=10".into(),
            "--helm-cache-max-size=200".into(),
        ];
        let helm_flags = [format!("--concurrent={concurrency}"), "--requeue-dependency=1s".into()];
        let controllers = [
            start("source-controller", &ports[0..2], &source_flags)?,
            start("helm-controller", &ports[2..4], &helm_flags)?,
        ];
        let progress = Progress::follow(fleet.stage.api(), "HelmRelease")?;
        Ok(Self { fleet, controllers, progress, _ports: ports })
    }
}

impl Contender for Flux<'_> {
    fn deploy(&mut self, revision: u32) -> Result<()> {
        let fleet = self.fleet;
        let source = |kind: &str, spec| json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": {"name": "web"}, "spec": spec});
        if revision == 1 {
            let repository =
                source("HelmRepository", json!({"url": fleet.repository.url(), "interval": "10m"}));
            let from = json!({"kind": "HelmRepository", "name": "web"});
            let chart = source(
                "HelmChart",
                json!({"chart": fleet.chart.name, "version": fleet.chart.version, "sourceRef": from, "interval": "10m"}),
            );
            for object in [repository, chart] {
                in_parallel(fleet.namespaces, WRITERS, |index| {
                    fleet.stage.apply(&fleet.namespace(index), &object)
                })?;
            }
        }
        let spec = json!({
            "chartRef": {"kind": "HelmChart", "name": "web"},
            "interval": "10m",
            "driftDetection": {"mode": "enabled"},
            "values": fleet.values(revision),
        });
        fleet.converge(&self.progress, revision, |index| {
            json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": fleet.name(index)}, "spec": spec})
        })
    }

    fn cost(&mut self) -> Result<(f64, Option<f64>)> {
        process::total(&self.controllers.each_ref().map(Process::id))
            .map(|(cpu, mib)| (cpu, Some(mib)))
    }
}
