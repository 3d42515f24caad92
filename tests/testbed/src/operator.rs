//! `hrr run` as a process beside a test cluster.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Cluster, OPERATOR, Port, Process};

/// One replica of the operator. It keeps its ports and its log over restarts.
pub struct Operator {
    process: Option<Process>,
    /// Added to the flags that every replica gets; they count from the next start.
    pub args: Vec<String>,
    /// Its kubeconfig; by default that of [`OPERATOR`].
    pub kubeconfig: PathBuf,
    /// The binary that the next start runs.
    pub program: PathBuf,
    name: String,
    webhook: Port,
    metrics: Port,
    agent: ureq::Agent,
    cluster: Arc<Cluster>,
}

impl Operator {
    /// Prepares a replica of the `hrr` binary at `program`, without starting it.
    pub fn new(cluster: &Arc<Cluster>, program: impl AsRef<Path>) -> Result<Self> {
        let (webhook, metrics) = (Port::reserve()?, Port::reserve()?);
        let name = format!("hrr-{}", metrics.address().port());
        let agent =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(30)));
        Ok(Self {
            process: None,
            args: Vec::new(),
            kubeconfig: cluster.write_kubeconfig(
                &name,
                cluster.api().url(),
                &cluster.token(OPERATOR),
            )?,
            program: program.as_ref().to_owned(),
            name,
            webhook,
            metrics,
            agent: agent.build().new_agent(),
            cluster: cluster.clone(),
        })
    }

    /// Starts it, killing an earlier run, and waits until it is ready and its kind is served.
    pub fn start(&mut self) -> Result<()> {
        self.spawn()?;
        let (agent, url, api) =
            (self.agent.clone(), self.url("/readyz"), self.cluster.api().clone());
        self.process()?.wait_until(|| {
            agent.get(&url).call()?;
            api.list("hrr", "default", "").map(drop)
        })
    }

    /// Starts it, killing an earlier run, and does not wait.
    pub fn spawn(&mut self) -> Result<()> {
        self.kill();
        self.process = Some(self.cluster.sandbox().spawn(&self.name, &mut self.command())?);
        Ok(())
    }

    fn command(&self) -> Command {
        let mut command = self.cluster.command(&self.program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .envs(std::env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)))
            .args(["run", "--allow-source-net=127.0.0.0/8"])
            .arg(format!("--webhook-listen={}", self.webhook))
            .arg(format!("--webhook-url=https://{}", self.webhook))
            .arg(format!("--metrics-listen={}", self.metrics))
            .args(&self.args);
        command
    }

    /// Ends it with SIGTERM, so that it gives up its Lease.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        self.process()?.terminate()
    }

    /// Ends it with SIGKILL, if it runs.
    pub fn kill(&mut self) {
        if let Some(process) = &mut self.process {
            process.kill();
        }
    }

    /// The latest run.
    pub fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().context("the operator was never started")
    }

    /// What all its runs have printed.
    pub fn log(&self) -> String {
        self.process.as_ref().map(Process::log).unwrap_or_default()
    }

    /// The body of `/metrics`, `/healthz` or `/readyz`; an error unless the status is a success.
    pub fn get(&self, path: &str) -> Result<String> {
        Ok(self.agent.get(self.url(path)).call()?.body_mut().read_to_string()?)
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.metrics)
    }
}
