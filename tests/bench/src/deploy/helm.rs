//! Helm's CLI, several at a time, from a local archive. It goes without `--wait`, which would only slow it down.

use anyhow::Result;

use super::Contender;
use super::fleet::Fleet;
use crate::parallel::in_parallel;
use crate::process;

pub struct Helm<'a> {
    fleet: &'a Fleet,
    concurrency: usize,
}

impl<'a> Helm<'a> {
    pub fn new(fleet: &'a Fleet, concurrency: usize) -> Self {
        Self { fleet, concurrency }
    }
}

impl Contender for Helm<'_> {
    fn deploy(&mut self, revision: u32) -> Result<()> {
        let (fleet, verb) = (self.fleet, if revision == 1 { "install" } else { "upgrade" });
        in_parallel(fleet.releases, self.concurrency, |index| {
            fleet.helm(&[verb], &fleet.name(index), &fleet.namespace(index), revision).map(drop)
        })
    }

    fn cost(&mut self) -> Result<(f64, Option<f64>)> {
        Ok((process::children_cpu_seconds(std::process::id())?, None))
    }
}
