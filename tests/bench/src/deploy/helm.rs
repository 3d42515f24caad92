//! Helm's CLI, several at a time, from a local archive and without `--wait`.

use anyhow::{Result, ensure};

use super::fleet::{Fleet, in_parallel};
use super::{Contender, process};

pub struct Helm<'a> {
    fleet: &'a Fleet,
    concurrency: usize,
}

impl<'a> Helm<'a> {
    pub fn new(fleet: &'a Fleet, concurrency: usize) -> Self {
        Self { fleet, concurrency }
    }
}

/// Runs `helm VERB NAME CHART` with a revision's values, and returns its output.
pub fn run(
    fleet: &Fleet,
    verb: &[&str],
    name: &str,
    namespace: &str,
    revision: u32,
) -> Result<String> {
    let mut command = fleet.cluster.command(&fleet.cluster.programs().helm);
    command.args(verb).arg(name).arg(&fleet.archive).args(["-n", namespace, "--set-json"]);
    let output = command.arg(fleet.values(revision).to_string()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

impl Contender for Helm<'_> {
    fn deploy(&mut self, revision: u32) -> Result<()> {
        let (fleet, verb) = (self.fleet, if revision == 1 { "install" } else { "upgrade" });
        in_parallel(fleet.releases, self.concurrency, |index| {
            run(fleet, &[verb], &fleet.name(index), &fleet.namespace(index), revision).map(drop)
        })
    }

    fn cost(&mut self) -> Result<(f64, Option<f64>)> {
        Ok((process::cpu_seconds(std::process::id())?, None))
    }
}
