//! Many releases, installed and upgraded by hrr and by its peers, each on a fresh cluster.

mod bare;
mod fleet;
mod flux;
mod helm;
mod hrr;
mod process;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hrr_testbed::{Cluster, ClusterOptions, wait};

use self::fleet::Fleet;

/// What to run.
#[derive(clap::Args)]
pub struct Args {
    /// The hrr binary
    #[arg(long, default_value = "target/release/hrr")]
    hrr: PathBuf,
    /// A folder with Flux's `helm-controller` and `source-controller`
    #[arg(long, requires = "flux_crds")]
    flux: Option<PathBuf>,
    /// A folder with their CRDs
    #[arg(long)]
    flux_crds: Option<PathBuf>,
    /// `--concurrent` for helm-controller
    #[arg(long, default_value_t = 20)]
    flux_concurrency: usize,
    /// How many Helm CLIs run at once
    #[arg(long, default_value_t = 4)]
    helm_concurrency: usize,
    /// Who takes part [default: all that are at hand]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Name>,
    /// How many releases
    #[arg(long, default_value_t = 1000)]
    releases: usize,
    /// Over how many namespaces
    #[arg(long, default_value_t = 100)]
    namespaces: usize,
    /// A chart archive [default: what `helm create` makes]
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The releases' values, as JSON
    #[arg(long, default_value = r#"{"replicaCount": 0}"#)]
    values: String,
    /// Let hrr's releases act as a cluster administrator, as Flux's do
    #[arg(long)]
    privileged: bool,
    /// First add 500 CRDs and 20,000 Secrets that have nothing to do with the releases
    #[arg(long)]
    clutter: bool,
    /// Also measure hrr at rest, through a restart, in drift repair and uninstall, and its latency under a flood
    #[arg(long)]
    details: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Name {
    Hrr,
    Flux,
    Helm,
    Floor,
}

/// Something that deploys the fleet.
trait Contender {
    /// Brings every release to this revision, and returns when all report it done.
    fn deploy(&mut self, revision: u32) -> Result<()>;

    /// Its CPU seconds so far, and its peak resident MiB if it is resident.
    fn cost(&mut self) -> Result<(f64, Option<f64>)>;

    /// Further figures, as rows of a table.
    fn details(&mut self) -> Result<Vec<(&'static str, String)>> {
        Ok(Vec::new())
    }
}

/// Prints a row for each contender.
pub fn run(args: &Args) -> Result<()> {
    println!("{} releases over {} namespaces\n", args.releases, args.namespaces);
    println!(
        "| | Install, s | Upgrade, s | Own CPU, s | Peak memory, MiB | API server CPU, s |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut details = Vec::new();
    for (name, title) in [
        (Name::Hrr, "hrr"),
        (Name::Flux, "Flux"),
        (Name::Helm, "Helm's CLI"),
        (Name::Floor, "Bare writes"),
    ] {
        let takes_part = if args.only.is_empty() {
            name != Name::Flux || args.flux.is_some()
        } else {
            args.only.contains(&name)
        };
        if !takes_part {
            continue;
        }
        let cluster =
            Arc::new(Cluster::start(ClusterOptions { audit: false, ..ClusterOptions::default() })?);
        let fleet = &Fleet::prepare(&cluster, args)?;
        let mut contender: Box<dyn Contender> = match name {
            Name::Hrr => Box::new(hrr::Hrr::start(fleet, args)?),
            Name::Flux => Box::new(flux::Flux::start(fleet, args)?),
            Name::Helm => Box::new(helm::Helm::new(fleet, args.helm_concurrency)),
            Name::Floor => Box::new(bare::Bare::new(fleet)?),
        };
        let server = cluster.api_server_id().context("the API server is down")?;
        let (mut seconds, mut server_cpu, (cpu_before, _)) = (Vec::new(), 0.0, contender.cost()?);
        for revision in [1, 2] {
            settle(server)?;
            let (started, before) = (Instant::now(), process::cpu_seconds(server)?);
            contender.deploy(revision)?;
            seconds.push(started.elapsed().as_secs_f64());
            server_cpu += process::cpu_seconds(server)? - before;
            fleet.check_deployed(revision)?;
        }
        let (cpu, memory) = contender.cost()?;
        let memory = memory.map_or(String::new(), |mib| format!("{mib:.0}"));
        println!(
            "| {title} | {:.1} | {:.1} | {:.1} | {memory} | {server_cpu:.1} |",
            seconds[0],
            seconds[1],
            cpu - cpu_before
        );
        if args.details {
            settle(server)?;
            details.extend(contender.details()?);
        }
    }
    if !details.is_empty() {
        println!("\n| hrr | |\n|---|---|");
        details.iter().for_each(|(what, figure)| println!("| {what} | {figure} |"));
    }
    Ok(())
}

/// Waits until the cluster's own controllers have caught up, so that one phase does not pay for another.
fn settle(server: u32) -> Result<()> {
    wait::until(Duration::from_secs(600), || {
        let before = process::cpu_seconds(server)?;
        std::thread::sleep(Duration::from_secs(1));
        ensure!(process::cpu_seconds(server)? - before < 0.15, "the API server is still busy");
        Ok(())
    })
}
