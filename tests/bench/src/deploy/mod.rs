//! Many releases, installed and upgraded by hrr and by its peers, each on a fresh cluster.
//!
//! Every contender's time ends at the same point: it reports all releases done, and their workloads are rolled out.

mod bare;
mod clutter;
mod details;
mod fleet;
mod flux;
mod helm;
mod hrr;
mod rollout;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Map, Value};

use self::fleet::Fleet;

/// How long the API server must be quiet before and after a phase.
const CALM: Duration = Duration::from_secs(1);

/// What to run. Where a flag takes a list, each value gives a row.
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
    #[arg(long, value_delimiter = ',', default_value = "20")]
    flux_concurrency: Vec<NonZeroUsize>,
    /// How many Helm CLIs run at once
    #[arg(long, value_delimiter = ',', default_value = "4")]
    helm_concurrency: Vec<NonZeroUsize>,
    /// How many hrr operators split the releases by label selector
    #[arg(long, value_delimiter = ',', default_value = "1")]
    shards: Vec<NonZeroUsize>,
    /// Who takes part [default: all that are at hand]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Name>,
    /// How many releases
    #[arg(long, value_delimiter = ',', default_value = "1000")]
    releases: Vec<NonZeroUsize>,
    /// Over how many namespaces, at most
    #[arg(long, default_value = "100")]
    namespaces: NonZeroUsize,
    /// A chart archive [default: what `helm create` makes]
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The releases' values, as JSON
    #[arg(long, default_value = r#"{"replicaCount": 0}"#, value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    values: Map<String, Value>,
    /// The dotted path of a map of annotations in the values. The upgrade changes one of them
    #[arg(long, default_value = "podAnnotations")]
    annotations: String,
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

    /// Fails if the work was not done in the way that the row claims.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Further figures, as rows of a table.
    fn details(&mut self) -> Result<Vec<(&'static str, String)>> {
        Ok(Vec::new())
    }
}

/// Prints a row for each contender, at each of its settings and each number of releases.
pub fn run(args: &Args) -> Result<()> {
    println!(
        "| | Install, s | Upgrade, s | Own CPU, s | Peak memory, MiB | API server CPU, s |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut details = Vec::new();
    for releases in &args.releases {
        for (name, setting, mut title) in entrants(args) {
            if args.releases.len() > 1 {
                title += &format!(", {releases} releases");
            }
            let fleet = &Fleet::prepare(args, releases.get())?;
            let mut contender: Box<dyn Contender> = match name {
                Name::Hrr => Box::new(hrr::Hrr::start(fleet, args, setting)?),
                Name::Flux => Box::new(flux::Flux::start(fleet, args, setting)?),
                Name::Helm => Box::new(helm::Helm::new(fleet, setting)),
                Name::Floor => Box::new(bare::Bare::new(fleet)?),
            };
            println!("| {title} | {} |", measure(fleet, contender.as_mut())?);
            if args.details {
                details.push((title, contender.details()?));
            }
        }
    }
    for (title, rows) in details.iter().filter(|(_, rows)| !rows.is_empty()) {
        println!("\n| {title} | |\n|---|---|");
        rows.iter().for_each(|(what, figure)| println!("| {what} | {figure} |"));
    }
    Ok(())
}

/// Who takes part, with what number of shards or concurrency, and under what title.
fn entrants(args: &Args) -> Vec<(Name, usize, String)> {
    let mut entrants = Vec::new();
    for (name, title, settings, unit) in [
        (Name::Hrr, "hrr", &args.shards[..], "shards"),
        (Name::Flux, "Flux", &args.flux_concurrency, "at once"),
        (Name::Helm, "Helm's CLI", &args.helm_concurrency, "at once"),
        (Name::Floor, "Bare writes", &[NonZeroUsize::MIN], ""),
    ] {
        let by_default = args.only.is_empty() && (name != Name::Flux || args.flux.is_some());
        if by_default || args.only.contains(&name) {
            entrants.extend(settings.iter().map(|setting| match setting.get() {
                1 if name == Name::Hrr || name == Name::Floor => (name, 1, title.to_owned()),
                setting => (name, setting, format!("{title}, {setting} {unit}")),
            }));
        }
    }
    entrants
}

/// Installs and upgrades the fleet, and gives the cells of a row.
fn measure(fleet: &Fleet, contender: &mut dyn Contender) -> Result<String> {
    let stage = &fleet.stage;
    stage.settle(CALM)?;
    let (mut cells, mut server_cpu, (cpu_before, _)) = (Vec::new(), 0.0, contender.cost()?);
    for revision in [1, 2] {
        let (started, before) = (Instant::now(), stage.server_cpu_seconds()?);
        contender.deploy(revision)?;
        let ended = rollout::wait(stage.api())?;
        cells.push(format!("{:.1}", (ended - started).as_secs_f64()));
        // Work that a contender leaves for later counts as CPU time.
        stage.settle(CALM)?;
        server_cpu += stage.server_cpu_seconds()? - before;
        fleet.check_deployed(revision)?;
    }
    let (cpu, memory) = contender.cost()?;
    contender.check()?;
    let memory = memory.map_or(String::new(), |mib| format!("{mib:.0}"));
    Ok(format!("{} | {:.1} | {memory} | {server_cpu:.1}", cells.join(" | "), cpu - cpu_before))
}
