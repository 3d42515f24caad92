//! kubectl, both Helms and `hrr`, run in the test's namespace.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use hrr_testbed::Programs;

use super::*;

/// Which Helm to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    /// 3.19.0
    V3,
    /// 4.2.0
    V4,
}

impl Helm {
    /// For tests that must hold with either.
    pub const BOTH: [Self; 2] = [Self::V3, Self::V4];

    /// Its program.
    pub fn among(self, programs: &Programs) -> &Path {
        match self {
            Self::V3 => &programs.helm3,
            Self::V4 => &programs.helm,
        }
    }
}

/// A program that has ended.
#[derive(Debug)]
#[must_use = "say what should have happened, with `ok`, `json` or `fails`"]
pub struct Ran {
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    command: String,
}

impl Ran {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let words: Vec<_> =
            std::iter::once(command.get_program()).chain(command.get_args()).collect();
        let command = format!("{words:?}");
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            command,
        }
    }

    /// The output of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.code == Some(0), "{} failed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stdout
    }

    /// The same, parsed.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// The standard error of a run that must have failed.
    #[track_caller]
    pub fn fails(self) -> String {
        assert!(
            self.code != Some(0),
            "{} succeeded:\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self.stderr
    }
}

/// The path that an environment variable gives to an opt-in test.
#[track_caller]
pub fn named_by(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable).with_context(|| format!("set {variable}")).must();
    assert!(Path::new(&path).exists(), "{variable} names {path:?}, which does not exist");
    std::path::absolute(path).unwrap()
}

impl Test {
    /// Runs kubectl with these arguments, split at white space.
    #[track_caller]
    pub fn kubectl(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(&self.cluster().programs().kubectl, args))
    }

    /// Runs Helm 4.
    #[track_caller]
    pub fn helm(&self, args: &str) -> Ran {
        self.helm_as(Helm::V4, args)
    }

    /// Runs Helm 3.
    #[track_caller]
    pub fn helm3(&self, args: &str) -> Ran {
        self.helm_as(Helm::V3, args)
    }

    /// Runs either Helm.
    #[track_caller]
    pub fn helm_as(&self, helm: Helm, args: &str) -> Ran {
        Ran::of(&mut self.command(helm.among(self.cluster().programs()), args))
    }

    /// Runs one of `hrr`'s commands that take `-n`.
    #[track_caller]
    pub fn hrr(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(Path::new(HRR), args))
    }

    /// Any program's command line, ending in `-n NAMESPACE`, to add to or to run in the background. It starts in the
    /// folder of [`Self::file`].
    pub fn command(&self, program: &Path, args: &str) -> Command {
        let mut command = self.cluster().command(program);
        command.args(args.split_whitespace()).args(["-n", &self.ns]).current_dir(self.folder());
        command
    }

    /// Writes a file for a program to read, and returns a name for it that holds no white space.
    #[track_caller]
    pub fn file(&self, name: &str, data: impl AsRef<[u8]>) -> String {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("{}-{name}", COUNT.fetch_add(1, Ordering::Relaxed));
        std::fs::write(self.folder().join(&name), data).unwrap();
        name
    }

    /// Writes a chart's archive, for `helm install NAME FILE`.
    #[track_caller]
    pub fn chart_file(&self, chart: &Chart) -> String {
        self.file("chart.tgz", chart.archive().must())
    }

    fn folder(&self) -> PathBuf {
        let folder = self.cluster().sandbox().path().join(&self.ns);
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }
}
