//! What only hrr is measured on, once it has deployed the fleet.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hrr_testbed::{Chart, Operator, wait};
use serde_json::json;

use super::fleet::ANNOTATION;
use super::hrr::Hrr;
use super::{CALM, Contender};
use crate::parallel::{WRITERS, in_parallel, joined};
use crate::stage::{PATIENCE, sum};
use crate::watch::{await_event, repair_time};

const REST: Duration = Duration::from_secs(20);
const STUCK: usize = 100;
const FLOODING: usize = 100;
const PROBES: u32 = 100;

pub fn measure(hrr: &mut Hrr) -> Result<Vec<(&'static str, String)>> {
    // Reading the events of the uninstall and the flood would take CPU time from the operator.
    hrr.progress.stop();
    let mut rows = vec![
        ("At rest", hrr.rest()?),
        ("Restart, until all are reconciled", hrr.restart()?),
        ("A deleted Service is back", hrr.repair()?),
        ("Uninstall all", hrr.uninstall()?),
    ];
    hrr.fleet.stage.settle(CALM)?;
    let [first_write, deployment] = hrr.latency()?;
    rows.push((
        "Change to first write, with 100 releases stuck and a namespace flooding",
        first_write,
    ));
    rows.push(("The same change to its Deployment", deployment));
    Ok(rows)
}

impl Hrr<'_> {
    /// How many writes the API server has had, Leases aside.
    fn writes(&self) -> Result<f64> {
        let metrics = self.fleet.stage.api().request("GET", "/metrics", &[], None)?.success()?;
        let is_write = |line: &str| {
            ["APPLY", "POST", "PUT", "PATCH", "DELETE"]
                .iter()
                .any(|verb| line.contains(&format!("verb=\"{verb}\"")))
        };
        Ok(sum(metrics.as_str().unwrap_or_default(), |line| {
            line.starts_with("apiserver_request_total")
                && is_write(line)
                && !line.contains("leases")
                && !line.contains("dry_run=\"All\"")
        }))
    }

    fn rest(&mut self) -> Result<String> {
        let (writes, (cpu, _)) = (self.writes()?, self.cost()?);
        thread::sleep(REST);
        let share = (self.cost()?.0 - cpu) / REST.as_secs_f64() * 100.0;
        Ok(format!("{} writes, {share:.2}% of a core", self.writes()? - writes))
    }

    fn restart(&mut self) -> Result<String> {
        let writes = self.writes()?;
        self.operators.iter_mut().try_for_each(|operator| operator.stop().map(drop))?;
        let started = Instant::now();
        self.operators.iter_mut().try_for_each(Operator::spawn)?;
        wait::until(PATIENCE, || self.check_shares("hrr_release_ready", 1))?;
        let seconds = started.elapsed().as_secs_f64();
        self.outlast_crd_change();
        self.fleet.stage.settle(CALM)?;
        Ok(format!("{seconds:.1} s, {} writes", self.writes()? - writes))
    }

    fn repair(&self) -> Result<String> {
        let namespaces = 0..self.fleet.namespaces.min(PROBES as usize);
        let times = namespaces
            .map(|index| repair_time(self.fleet.stage.api(), &self.fleet.namespace(index)));
        Ok(percentiles(times.collect::<Result<_>>()?))
    }

    /// From a change of one resource to the operator's first write for it, and to the change of its Deployment.
    fn latency(&self) -> Result<[String; 2]> {
        let (fleet, api) = (self.fleet, self.fleet.stage.api());
        ["stuck", "flood", "probe"]
            .into_iter()
            .try_for_each(|namespace| fleet.stage.add_namespace(namespace))?;
        let hook = "{apiVersion: v1, kind: Pod, metadata: {name: '{{ .Release.Name }}', annotations: {helm.sh/hook: pre-install}},\n\
            spec: {restartPolicy: Never, containers: [{name: a, image: testbed/never-ready}]} }";
        let stuck = Chart::new("stuck", "1.0.0").template("hook.yaml", hook);
        fleet.repository.add(&stuck)?;
        in_parallel(STUCK, WRITERS, |index| {
            fleet.stage.apply("stuck", &self.resource(index, &stuck, 1))
        })?;
        wait::until(PATIENCE, || {
            ensure!(api.list("Pod", "stuck", "")?.len() == STUCK, "not all are stuck yet");
            Ok(())
        })?;
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            let flood = scope.spawn(|| {
                let mut changes = (0..).take_while(|_| !done.load(Ordering::Relaxed));
                changes.try_for_each(|change: u32| {
                    fleet.stage.apply(
                        "flood",
                        &self.resource(change as usize % FLOODING, &fleet.chart, change),
                    )
                })
            });
            let times = self.probe();
            done.store(true, Ordering::Relaxed);
            joined(flood).and(times)
        })
    }

    fn probe(&self) -> Result<[String; 2]> {
        let (fleet, api) = (self.fleet, self.fleet.stage.api());
        let watch = |kind| api.watch(&api.collection(kind, "probe")?, PATIENCE);
        let (mut resources, mut deployments) = (watch("hrr")?, watch("Deployment")?);
        let mut times = [Vec::new(), Vec::new()];
        for revision in 1..=PROBES + 1 {
            let (started, wanted) = (Instant::now(), revision.to_string());
            fleet.stage.apply("probe", &self.resource(0, &fleet.chart, revision))?;
            await_event(&mut resources, |resource| {
                resource["status"]["observedGeneration"] == revision
            })?;
            times[0].push(started.elapsed());
            await_event(&mut deployments, |deployment| {
                deployment["spec"]["template"]["metadata"]["annotations"][ANNOTATION] == wanted
            })?;
            times[1].push(started.elapsed());
            await_event(&mut resources, |resource| resource["status"]["revision"] == revision)?;
        }
        // The first is the install.
        Ok(times.map(|mut times| percentiles(times.split_off(1))))
    }

    fn uninstall(&self) -> Result<String> {
        let (fleet, api) = (self.fleet, self.fleet.stage.api());
        let started = Instant::now();
        in_parallel(fleet.releases, WRITERS, |index| {
            let path = api.path("hrr", &fleet.namespace(index), &fleet.name(index))?;
            api.delete(&path, &json!({}))?.success().map(drop)
        })?;
        // A watch that falls behind is closed, and misses deletions. One item is cheap to ask for.
        let first = format!("{}?limit=1", api.collection("hrr", "")?);
        wait::until(PATIENCE, || {
            let list = api.request("GET", &first, &[], None)?.success()?;
            ensure!(list["items"] == json!([]), "not all are uninstalled yet");
            Ok(())
        })?;
        Ok(format!("{:.1} s", started.elapsed().as_secs_f64()))
    }
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| {
        times
            .get((times.len() * percent).div_ceil(100).saturating_sub(1))
            .map_or(0, Duration::as_millis)
    };
    format!("median {} ms, 99th percentile {} ms", at(50), at(99))
}
