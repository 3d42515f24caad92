//! `hrr template` beside `helm template`, as whole processes, taking turns so that both meet the same machine.

mod corpus;
mod growth;
mod needs;
mod runaway;

use std::ffi::OsString;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use hrr_testbed::Programs;
use tempfile::TempDir;

use crate::usage::{Usage, measure};

const KUBE_VERSION: &str = "1.34.3";

/// The arguments of `hrr-bench render`.
#[derive(clap::Args)]
pub struct Args {
    /// The hrr binary
    #[arg(long, default_value = "target/release/hrr")]
    hrr: PathBuf,
    /// Runs of each program on each case. The median counts
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Only the cases whose names contain this
    #[arg(long, default_value = "")]
    filter: String,
    /// The parts to run
    #[arg(long, value_delimiter = ',', default_value = "corpus,growth,runaway")]
    parts: Vec<Part>,
}

#[derive(Clone, clap::ValueEnum)]
enum Part {
    /// CPU time and memory on real charts
    Corpus,
    /// Cost at ten times the templates, values and output
    Growth,
    /// How soon, and in how much memory, hrr stops charts that never end
    Runaway,
}

/// Runs the benchmark.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let bench = Bench { hrr: args.hrr.clone(), helm: Programs::get()?.helm, runs: args.runs.get() };
    let empty = Bench { runs: 5 * bench.runs, ..bench.clone() }
        .compare(&arguments(chart(&[])?.path(), None))?;
    println!("An empty chart: Helm {}, hrr {}.", cost(empty.helm), cost(empty.hrr));
    args.parts.iter().try_for_each(|part| match part {
        Part::Corpus => corpus::run(&bench, empty, &hrr_testbed::corpus()?, &args.filter),
        Part::Growth => growth::run(&bench, empty),
        Part::Runaway => runaway::run(&bench),
    })
}

#[derive(Clone)]
struct Bench {
    hrr: PathBuf,
    helm: PathBuf,
    runs: usize,
}

/// The two programs' costs for one job.
#[derive(Clone, Copy)]
struct Pair {
    helm: Usage,
    hrr: Usage,
}

impl Bench {
    /// The run of median CPU time on each side. Fails if only one side can render the chart.
    fn compare(&self, arguments: &[OsString]) -> anyhow::Result<Pair> {
        let (mut helm, mut hrr) = (Vec::new(), Vec::new());
        for _ in 0..self.runs {
            let ((theirs, their_errors), (ours, our_errors)) =
                (measure(&self.helm, arguments)?, measure(&self.hrr, arguments)?);
            ensure!(
                theirs.exit_code == ours.exit_code,
                "only one side fails {arguments:?}: {their_errors}{our_errors}"
            );
            helm.push(theirs);
            hrr.push(ours);
        }
        let [helm, hrr] = [helm, hrr].map(|mut runs| {
            runs.sort_by(|a, b| a.cpu_ms.total_cmp(&b.cpu_ms));
            runs[runs.len() / 2]
        });
        Ok(Pair { helm, hrr })
    }
}

fn arguments(chart: &Path, values: Option<&Path>) -> Vec<OsString> {
    let flags = ["template", "-n", "ns", "--kube-version", KUBE_VERSION, "--include-crds", "r"]
        .map(OsString::from);
    let values = values.into_iter().flat_map(|path| ["-f".into(), path.into()]);
    flags.into_iter().chain([chart.into()]).chain(values).collect()
}

/// A chart in a temporary folder, with these files.
fn chart(files: &[(String, String)]) -> anyhow::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    fs::create_dir(folder.path().join("templates"))?;
    fs::write(folder.path().join("Chart.yaml"), "apiVersion: v2\nname: bench\nversion: 1.0.0\n")?;
    files.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
    Ok(folder)
}

fn cost(usage: Usage) -> String {
    format!("{:.1} ms, {:.1} MiB", usage.cpu_ms, usage.peak_mib)
}
