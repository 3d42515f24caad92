//! A fresh test cluster, and what the benchmarks do in it between their measurements.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hrr_testbed::{Api, Chart, Cluster, ClusterOptions, Operator, wait};
use serde_json::{Value, json};

use crate::process;

/// How long a wait may last in which nothing gets done.
pub const PATIENCE: Duration = Duration::from_secs(600);
/// The share of a core under which the API server counts as quiet.
const QUIET: f64 = 0.15;

pub struct Stage {
    pub cluster: Arc<Cluster>,
}

impl Stage {
    pub fn start() -> Result<Self> {
        let options = ClusterOptions { audit: false, ..ClusterOptions::default() };
        Ok(Self { cluster: Arc::new(Cluster::start(options)?) })
    }

    pub fn api(&self) -> &Api {
        self.cluster.api()
    }

    pub fn apply(&self, namespace: &str, object: &Value) -> Result<()> {
        self.api().apply("bench", namespace, object).map(drop)
    }

    pub fn add_namespace(&self, name: &str) -> Result<()> {
        self.apply(
            "",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )
    }

    /// Starts `hrr run`, and returns when it leads.
    pub fn operator(&self, program: &Path, args: Vec<String>) -> Result<Operator> {
        let program =
            program.canonicalize().with_context(|| format!("cannot find {}", program.display()))?;
        let mut operator = Operator::new(&self.cluster, program)?;
        operator.args = args;
        operator.start()?;
        wait::until(PATIENCE, || {
            ensure!(metric(&operator, "hrr_leader")? > 0.0, "the operator does not lead");
            Ok(())
        })?;
        Ok(operator)
    }

    /// Helm's CLI, free of its own rate limit, as the operators are.
    pub fn helm(&self) -> Command {
        let mut command = self.cluster.command(&self.cluster.programs().helm);
        command.envs([("HELM_QPS", "10000"), ("HELM_BURST_LIMIT", "10000")]);
        command
    }

    /// What `helm create` makes.
    pub fn starter_chart(&self) -> Result<Chart> {
        let folder = self.cluster.sandbox().path().join("web");
        output(self.helm().arg("create").arg(&folder))?;
        Chart::from_folder(&folder)
    }

    pub fn server_cpu_seconds(&self) -> Result<f64> {
        process::cpu_seconds(self.cluster.api_server_id().context("the API server is down")?)
    }

    /// Waits until the API server has been quiet for this long, so that one measurement does not pay for another.
    pub fn settle(&self, span: Duration) -> Result<()> {
        wait::until(PATIENCE, || {
            let before = self.server_cpu_seconds()?;
            thread::sleep(span);
            let share = (self.server_cpu_seconds()? - before) / span.as_secs_f64();
            ensure!(share < QUIET, "the API server is still busy");
            Ok(())
        })
    }
}

/// A HelmRenderedRelease.
pub fn resource(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "hrr.dev/v1alpha2", "kind": "HelmRenderedRelease", "metadata": {"name": name}, "spec": spec})
}

/// The `source` of a chart in an HTTP repository.
pub fn repository_source(url: &str, chart: &Chart) -> Value {
    json!({"repository": {"url": url, "chart": chart.name, "version": chart.version}})
}

/// What a program prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    output_with_code(command, 0)
}

/// What a program prints, if it ends with this code.
pub fn output_with_code(command: &mut Command, code: i32) -> Result<String> {
    let output = command.output()?;
    ensure!(
        output.status.code() == Some(code),
        "{command:?} ended with {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// The sum of an operator's samples that start with this text.
pub fn metric(operator: &Operator, start: &str) -> Result<f64> {
    Ok(sum(&operator.get("/metrics")?, |line| line.starts_with(start)))
}

/// The sum of the Prometheus samples on the wanted lines.
pub fn sum(metrics: &str, wanted: impl Fn(&str) -> bool) -> f64 {
    metrics
        .lines()
        .filter(|line| wanted(line))
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum()
}
