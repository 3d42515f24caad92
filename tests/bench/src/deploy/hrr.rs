//! `hrr run` with its default settings.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hrr_testbed::{Chart, Operator, wait};
use serde_json::{Value, json};

use super::fleet::{Fleet, WRITERS, in_parallel, is_ready, joined};
use super::{Args, Contender, process};

const PATIENCE: Duration = Duration::from_secs(1800);
const REST: Duration = Duration::from_secs(20);
const STUCK: usize = 100;
const FLOODING: usize = 100;
const PROBES: u32 = 100;

pub struct Hrr<'a> {
    fleet: &'a Fleet,
    operator: Operator,
    account: Option<&'static str>,
}

impl<'a> Hrr<'a> {
    pub fn start(fleet: &'a Fleet, args: &Args) -> Result<Self> {
        let mut operator = Operator::new(&fleet.cluster, args.hrr.canonicalize()?)?;
        operator.start()?;
        if args.privileged {
            let binding = json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "bench"},
                "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
            });
            fleet.apply("", &binding)?;
        }
        Ok(Self { fleet, operator, account: args.privileged.then_some("default") })
    }

    fn resource(&self, name: &str, chart: &Chart, revision: u32) -> Value {
        let repository = json!({"url": self.fleet.repository.url(), "chart": chart.name, "version": chart.version});
        let mut spec = json!({"source": {"repository": repository}, "valuesObject": self.fleet.values(revision)});
        if let Some(account) = self.account {
            spec["serviceAccountName"] = json!(account);
        }
        json!({"apiVersion": "hrr.dev/v1alpha2", "kind": "HelmRenderedRelease", "metadata": {"name": name}, "spec": spec})
    }

    /// How many writes the API server has had, Leases aside.
    fn writes(&self) -> Result<f64> {
        let metrics = self.fleet.api().request("GET", "/metrics", &[], None)?.success()?;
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
        self.operator.stop()?;
        let started = Instant::now();
        self.operator.start()?;
        wait::until(PATIENCE, || {
            let metrics = self.operator.get("/metrics")?;
            let ready = sum(&metrics, |line| line.starts_with("hrr_release_ready"));
            ensure!(ready >= self.fleet.releases as f64, "{ready} are reconciled");
            Ok(())
        })?;
        let seconds = started.elapsed().as_secs_f64();
        Ok(format!("{seconds:.1} s, {} writes", self.writes()? - writes))
    }

    fn repair(&self) -> Result<String> {
        let (api, mut times) = (self.fleet.api(), Vec::new());
        for index in 0..self.fleet.namespaces.min(PROBES as usize) {
            let namespace = self.fleet.namespace(index);
            let service =
                api.list("Service", &namespace, "")?.pop().context("the chart has no Service")?;
            let mut events = api.watch(&api.collection("Service", &namespace)?, PATIENCE)?;
            let name = service["metadata"]["name"].as_str().unwrap_or_default();
            let started = Instant::now();
            api.delete(&api.path("Service", &namespace, name)?, &json!({}))?.success()?;
            await_event(&mut events, |seen| {
                seen["metadata"]["name"] == name
                    && seen["metadata"]["uid"] != service["metadata"]["uid"]
            })?;
            times.push(started.elapsed());
        }
        Ok(percentiles(times))
    }

    /// From a change of one resource to the operator's first write for it, and to the change of its Deployment.
    fn latency(&self) -> Result<[String; 2]> {
        let (fleet, api) = (self.fleet, self.fleet.api());
        ["stuck", "flood", "probe"]
            .into_iter()
            .try_for_each(|namespace| fleet.add_namespace(namespace))?;
        let hook = "{apiVersion: v1, kind: Pod, metadata: {name: '{{ .Release.Name }}', annotations: {helm.sh/hook: pre-install}},\n\
            spec: {restartPolicy: Never, containers: [{name: a, image: testbed/never-ready}]} }";
        let stuck = Chart::new("stuck", "1.0.0").template("hook.yaml", hook);
        fleet.repository.add(&stuck)?;
        in_parallel(STUCK, WRITERS, |index| {
            fleet.apply("stuck", &self.resource(&fleet.name(index), &stuck, 1))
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
                    fleet.apply(
                        "flood",
                        &self.resource(
                            &fleet.name(change as usize % FLOODING),
                            &fleet.chart,
                            change,
                        ),
                    )
                })
            });
            let times = self.probe();
            done.store(true, Ordering::Relaxed);
            joined(flood).and(times)
        })
    }

    fn probe(&self) -> Result<[String; 2]> {
        let (fleet, api) = (self.fleet, self.fleet.api());
        let watch = |kind| api.watch(&api.collection(kind, "probe")?, PATIENCE);
        let (mut resources, mut deployments) = (watch("hrr")?, watch("Deployment")?);
        let mut times = [Vec::new(), Vec::new()];
        for revision in 1..=PROBES + 1 {
            let started = Instant::now();
            fleet.apply("probe", &self.resource("probe", &fleet.chart, revision))?;
            await_event(&mut resources, |resource| {
                resource["status"]["observedGeneration"] == revision
            })?;
            times[0].push(started.elapsed());
            await_event(&mut deployments, |deployment| {
                deployment["spec"]["template"]["metadata"]["annotations"]
                    == fleet.values(revision)["podAnnotations"]
            })?;
            times[1].push(started.elapsed());
            await_event(&mut resources, |resource| {
                is_ready(resource, revision) || resource["status"]["revision"] == revision
            })?;
        }
        // The first is the install.
        Ok(times.map(|mut times| percentiles(times.split_off(1))))
    }

    fn uninstall(&self) -> Result<String> {
        let (fleet, api) = (self.fleet, self.fleet.api());
        let events = api.watch(&api.collection("hrr", "")?, PATIENCE)?;
        let started = Instant::now();
        thread::scope(|scope| {
            let deleting = scope.spawn(|| {
                in_parallel(fleet.releases, WRITERS, |index| {
                    api.delete(
                        &api.path("hrr", &fleet.namespace(index), &fleet.name(index))?,
                        &json!({}),
                    )
                    .map(drop)
                })
            });
            let gone = events
                .filter(|event| event.as_ref().map_or(true, |event| event["type"] == "DELETED"));
            gone.take(fleet.releases).try_for_each(|event| event.map(drop)).and(joined(deleting))
        })?;
        Ok(format!("{:.1} s", started.elapsed().as_secs_f64()))
    }
}

impl Contender for Hrr<'_> {
    fn deploy(&mut self, revision: u32) -> Result<()> {
        self.fleet.converge("hrr", revision, |index| {
            self.resource(&self.fleet.name(index), &self.fleet.chart, revision)
        })
    }

    fn cost(&mut self) -> Result<(f64, Option<f64>)> {
        let id = self.operator.process()?.id();
        Ok((process::cpu_seconds(id)?, Some(process::peak_mib(id)?)))
    }

    fn details(&mut self) -> Result<Vec<(&'static str, String)>> {
        let mut rows = vec![
            ("At rest", self.rest()?),
            ("Restart, until all are reconciled", self.restart()?),
            ("A deleted Service is back", self.repair()?),
            ("Uninstall all", self.uninstall()?),
        ];
        let [first_write, deployment] = self.latency()?;
        rows.push((
            "Change to first write, with 100 releases stuck and a namespace flooding",
            first_write,
        ));
        rows.push(("The same change to its Deployment", deployment));
        Ok(rows)
    }
}

fn await_event(
    events: &mut impl Iterator<Item = Result<Value>>,
    wanted: impl Fn(&Value) -> bool,
) -> Result<()> {
    events
        .find(|event| event.as_ref().map_or(true, |event| wanted(&event["object"])))
        .context("the watch ended")?
        .map(drop)
}

/// The sum of the Prometheus samples on the wanted lines.
fn sum(metrics: &str, wanted: impl Fn(&str) -> bool) -> f64 {
    metrics
        .lines()
        .filter(|line| wanted(line))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum()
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
