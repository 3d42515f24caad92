//! `hrr run` with its default settings: one operator, or several that split the resources by label.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use hrr_testbed::{Chart, Operator};
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::{Args, Contender, details};
use crate::process;
use crate::stage::{metric, repository_source, resource};
use crate::watch::Progress;

/// The API server ends all watches of a kind five seconds after its CRD has changed.
const CRD_CHANGE: Duration = Duration::from_secs(8);

pub struct Hrr<'a> {
    pub fleet: &'a Fleet,
    /// One for each shard.
    pub operators: Vec<Operator>,
    pub progress: Progress,
    account: Option<&'static str>,
}

impl<'a> Hrr<'a> {
    pub fn start(fleet: &'a Fleet, args: &Args, shards: usize) -> Result<Self> {
        let start = |shard| {
            let selector = (shards > 1).then(|| format!("--selector=shard={shard}"));
            fleet.stage.operator(&args.hrr, selector.into_iter().collect())
        };
        let operators = (0..shards).map(start).collect::<Result<_>>()?;
        if args.privileged {
            let binding = json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "bench"},
                "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
            });
            fleet.stage.apply("", &binding)?;
        }
        let progress = Progress::follow(fleet.stage.api(), "hrr")?;
        let hrr =
            Self { fleet, operators, progress, account: args.privileged.then_some("default") };
        hrr.outlast_crd_change();
        Ok(hrr)
    }

    /// Outside a cluster each shard has a webhook address of its own, which it writes into the CRD as it starts.
    pub fn outlast_crd_change(&self) {
        if self.operators.len() > 1 {
            thread::sleep(CRD_CHANGE);
        }
    }

    pub fn resource(&self, index: usize, chart: &Chart, revision: u32) -> Value {
        let source = repository_source(&self.fleet.repository.url(), chart);
        let mut spec = json!({"source": source, "valuesObject": self.fleet.values(revision)});
        if let Some(account) = self.account {
            spec["serviceAccountName"] = json!(account);
        }
        let mut resource = resource(&self.fleet.name(index), spec);
        if self.operators.len() > 1 {
            resource["metadata"]["labels"] = json!({"shard": self.shard(index).to_string()});
        }
        resource
    }

    fn shard(&self, index: usize) -> usize {
        index % self.operators.len()
    }

    /// Fails unless each operator's metric counts this much for each release of its shard, and no more.
    pub fn check_shares(&self, name: &str, each: usize) -> Result<()> {
        self.operators.iter().enumerate().try_for_each(|(shard, operator)| {
            let share =
                (0..self.fleet.releases).filter(|&index| self.shard(index) == shard).count();
            let found = metric(operator, name)?;
            ensure!(
                found == (share * each) as f64,
                "shard {shard} has {share} releases, and {name} is {found}"
            );
            Ok(())
        })
    }
}

impl Contender for Hrr<'_> {
    fn deploy(&mut self, revision: u32) -> Result<()> {
        let fleet = self.fleet;
        fleet.converge(&self.progress, revision, |index| {
            self.resource(index, &fleet.chart, revision)
        })
    }

    fn cost(&mut self) -> Result<(f64, Option<f64>)> {
        let ids = self.operators.iter_mut().map(|operator| Ok(operator.process()?.id()));
        process::total(&ids.collect::<Result<Vec<_>>>()?).map(|(cpu, mib)| (cpu, Some(mib)))
    }

    fn check(&self) -> Result<()> {
        self.check_shares("hrr_release_ready", 1)?;
        self.check_shares("hrr_deployments_total", 2)?;
        if self.operators.len() > 1 {
            // The one webhook that the CRD names converts the resources of every shard.
            let converted = self.fleet.stage.api().list("hrr.dev/v1alpha1/hrr", "", "")?.len();
            ensure!(converted == self.fleet.releases, "{converted} were listed as v1alpha1");
        }
        Ok(())
    }

    fn details(&mut self) -> Result<Vec<(&'static str, String)>> {
        details::measure(self)
    }
}
