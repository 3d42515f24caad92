//! Running `hrr template` beside `helm template`, and deciding whether they agree.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, bail};
use hrr_testbed::Programs;

use crate::unstable;

/// How often to try before a difference counts. Some of Helm's map orders come up in only one run of eight.
const ATTEMPTS: usize = 40;

/// One command line for both programs.
pub struct Case {
    pub name: String,
    /// What follows `template`.
    pub args: Vec<String>,
    /// The working directory.
    pub folder: PathBuf,
}

impl Case {
    /// The release `r` of a chart with these further arguments. Paths are relative to `folder`.
    pub fn new(name: impl Into<String>, folder: &Path, chart: &str, more: &[&str]) -> Self {
        let fixed = ["r", chart, "-n", "ns", "--kube-version", "1.34.3", "--include-crds"];
        let args = fixed.iter().chain(more).map(|arg| arg.to_string()).collect();
        Self { name: name.into(), args, folder: folder.into() }
    }

    pub fn helm(&self) -> Result<Output> {
        self.run(&Programs::get()?.helm)
    }

    pub fn hrr(&self) -> Result<Output> {
        self.run(env!("CARGO_BIN_EXE_hrr").as_ref())
    }

    /// With no home and no kubeconfig, so that Helm finds no cluster, plugin or repository.
    fn run(&self, program: &Path) -> Result<Output> {
        let mut command = Command::new(program);
        command
            .arg("template")
            .args(&self.args)
            .current_dir(&self.folder)
            .env_clear()
            .env("TZ", "UTC");
        command.output().with_context(|| format!("cannot run {}", program.display()))
    }

    /// How the two programs agree. An error describes a difference.
    pub fn compare(&self) -> Result<Agreement> {
        let started = Instant::now();
        let (helm, hrr) = (self.helm()?, self.hrr()?);
        let said =
            |output: &Output| format!("{:.600}", String::from_utf8_lossy(&output.stderr).trim());
        match (helm.status.success(), hrr.status.code()) {
            (true, Some(0)) if helm.stdout == hrr.stdout => return Ok(Agreement::SameBytes),
            (true, Some(0)) => {}
            (false, Some(1)) if !hrr.stderr.is_empty() && hrr.stdout.is_empty() => {
                return Ok(Agreement::BothFail);
            }
            (false, Some(0)) => bail!("only Helm fails: {}", said(&helm)),
            _ => bail!("hrr ends with {}: {}", hrr.status, said(&hrr)),
        }

        let text = |output: Output| String::from_utf8_lossy(&output.stdout).into_owned();
        let (mut runs, mut ours) = (vec![text(helm)], text(hrr));
        loop {
            runs.push(text(self.helm()?));
            match unstable::agree(&runs, &ours) {
                Ok(()) => return Ok(Agreement::WhereHelmIsStable),
                Err(difference) if runs.len() > ATTEMPTS => bail!(difference),
                Err(_) if runs.len() < 4 => {}
                Err(_) => {
                    // A clock reading shows as unstable only once a second has passed.
                    thread::sleep(Duration::from_secs(1).saturating_sub(started.elapsed()));
                    ours = text(self.hrr()?);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    SameBytes,
    /// Helm's own runs differ, and everything on which they agree matches.
    WhereHelmIsStable,
    BothFail,
}

/// The outcome of many cases.
#[derive(Default)]
pub struct Report {
    pub agreements: Vec<Agreement>,
    pub differences: Vec<String>,
}

impl Report {
    /// Compares every case, on all cores.
    pub fn of(cases: &[Case]) -> Self {
        let next = AtomicUsize::new(0);
        let report = std::sync::Mutex::new(Report::default());
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(|| {
                    while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                        let outcome = case.compare();
                        let mut report = hrr_testbed::lock(&report);
                        match outcome {
                            Ok(agreement) => report.agreements.push(agreement),
                            Err(difference) => {
                                report.differences.push(format!("{}: {difference:#}", case.name))
                            }
                        }
                    }
                });
            }
        });
        std::mem::take(&mut hrr_testbed::lock(&report))
    }

    pub fn count(&self, kind: Agreement) -> usize {
        self.agreements.iter().filter(|agreement| **agreement == kind).count()
    }

    /// Fails unless there were cases and all of them agree.
    pub fn verdict(self) -> Result<Self> {
        anyhow::ensure!(self.differences.is_empty() && !self.agreements.is_empty(), "{self}");
        println!("{self}");
        Ok(self)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [Agreement::SameBytes, Agreement::WhereHelmIsStable, Agreement::BothFail];
        let ([same, stable, fail], differ) =
            (kinds.map(|kind| self.count(kind)), self.differences.len());
        write!(
            f,
            "{same} identical, {stable} equal wherever Helm is stable, {fail} refused by both, {differ} different"
        )?;
        self.differences.iter().try_for_each(|difference| write!(f, "\n\n{difference}"))
    }
}
