//! Each feature through the interface that users call, on a small and a large input, with one operator in one cluster.
//!
//! Times are by the clock. Each starts when the API server is quiet, and its result is checked.

mod conversion;
mod import;
mod inputs;
mod life;
mod sources;

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hrr_testbed::Operator;
use serde_json::Value;

use self::inputs::Input;
use crate::stage::{Stage, resource};
use crate::watch::{Progress, Step};

const CALM: Duration = Duration::from_millis(200);

/// The arguments of `hrr-bench features`.
#[derive(clap::Args)]
pub struct Args {
    /// The hrr binary
    #[arg(long, default_value = "target/release/hrr")]
    hrr: PathBuf,
    /// Runs of each measurement. The median counts
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// The items in a large list or file. The large chart, index and Git repository grow with it
    #[arg(long, default_value = "1000")]
    large: NonZeroUsize,
    /// The parts to run
    #[arg(long, value_delimiter = ',', default_value = "life,sources,import,conversion")]
    parts: Vec<Part>,
}

#[derive(Clone, clap::ValueEnum)]
enum Part {
    /// Install, status, diff, import, drift repair and uninstall of one release
    Life,
    /// Each kind of source, cold and warm. Needs `git` and `docker-registry`
    Sources,
    /// `hrr import` of Argo CD's and Flux's files
    Import,
    /// Lists through the conversion webhook
    Conversion,
}

/// One run of one measurement.
struct Sample {
    feature: String,
    input: String,
    time: Duration,
    /// What does the same job without hrr, and its time.
    counterpart: Option<(&'static str, Duration)>,
}

impl Sample {
    fn new(feature: &str, input: &str, time: Duration) -> Self {
        Self { feature: feature.into(), input: input.into(), time, counterpart: None }
    }

    fn beside(self, counterpart: &'static str, time: Duration) -> Self {
        Self { counterpart: Some((counterpart, time)), ..self }
    }
}

struct Bench {
    operator: Operator,
    progress: Progress,
    hrr: PathBuf,
    runs: usize,
    large: usize,
    /// The small one and the large one.
    charts: [Input; 2],
    namespaces: Cell<usize>,
    stage: Stage,
}

/// Prints the table.
pub fn run(args: &Args) -> Result<()> {
    let stage = Stage::start()?;
    let bench = Bench {
        operator: stage.operator(&args.hrr, Vec::new())?,
        progress: Progress::follow(stage.api(), "hrr")?,
        hrr: args.hrr.clone(),
        runs: args.runs.get(),
        large: args.large.get(),
        charts: [Input::small(&stage)?, Input::large(args.large.get().div_ceil(10))],
        namespaces: Cell::new(0),
        stage,
    };
    println!("| Feature | Input | hrr, ms | Counterpart | Its time, ms |\n|---|---|--:|---|--:|");
    args.parts.iter().try_for_each(|part| match part {
        Part::Life => life::run(&bench),
        Part::Sources => sources::run(&bench),
        Part::Import => import::run(&bench),
        Part::Conversion => conversion::run(&bench),
    })
}

impl Bench {
    /// Takes the same samples in each run, and prints a row of medians for each.
    fn rows<const N: usize>(&self, run: impl Fn() -> Result<[Sample; N]>) -> Result<()> {
        let runs = (0..self.runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
        for (row, Sample { feature, input, counterpart, .. }) in runs[0].iter().enumerate() {
            let median = |time: fn(&Sample) -> Option<Duration>| {
                let mut times: Vec<_> = runs.iter().filter_map(|run| time(&run[row])).collect();
                times.sort();
                times
                    .get(times.len() / 2)
                    .map_or(String::new(), |time| time.as_millis().to_string())
            };
            println!(
                "| {feature} | {input} | {} | {} | {} |",
                median(|sample| Some(sample.time)),
                counterpart.unwrap_or_default().0,
                median(|sample| Some(sample.counterpart?.1)),
            );
        }
        Ok(())
    }

    fn time<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Duration> {
        self.stage.settle(CALM)?;
        let started = Instant::now();
        work()?;
        Ok(started.elapsed())
    }

    fn new_namespace(&self) -> Result<String> {
        let name = format!("team-{}", self.namespaces.replace(self.namespaces.get() + 1));
        self.stage.add_namespace(&name)?;
        Ok(name)
    }

    /// From applying a resource until it is `Ready`.
    fn install(&self, namespace: &str, name: &str, spec: Value) -> Result<Duration> {
        self.time(|| {
            self.stage.apply(namespace, &resource(name, spec))?;
            self.progress.wait(1, Step::Ready(1))
        })
    }

    fn hrr(&self) -> Command {
        self.stage.cluster.command(&self.hrr)
    }

    fn kubectl(&self) -> Command {
        self.stage.cluster.command(&self.stage.cluster.programs().kubectl)
    }

    fn write(&self, name: &str, data: impl AsRef<[u8]>) -> Result<PathBuf> {
        self.stage.cluster.sandbox().write(name, data)
    }
}

/// Fails unless a program printed this text so many times.
fn expect(printed: &str, text: &str, times: usize) -> Result<()> {
    let found = printed.matches(text).count();
    ensure!(found == times, "`{text}` was printed {found} times, not {times}");
    Ok(())
}
