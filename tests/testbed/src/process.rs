//! Child processes and a scratch folder that cannot outlive us.
//!
//! Destructors do not run for a static or in a killed process. So a small shell waits for a pipe from us to close,
//! which the kernel does however we end, and then kills the children's process group and removes the folder.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::wait;

/// The second attempt covers a child that was still writing when the first began.
const REAP: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;

/// A temporary folder and a process group, both removed when this is dropped or the process ends.
pub struct Sandbox {
    folder: PathBuf,
    /// Leads the group, so that its id stays ours while other members come and go.
    leader: Child,
    reaper: Child,
}

impl Sandbox {
    /// Makes the folder and an empty group.
    pub fn new() -> Result<Self> {
        // Groups of their own keep both alive through a Ctrl-C.
        let on_pipe = |command: &mut Command| {
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()
        };
        let leader = on_pipe(&mut Command::new("cat"))?;
        // It will hold keys and tokens.
        let folder = tempfile::Builder::new()
            .prefix("hrr-testbed-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let reaper = on_pipe(
            Command::new("sh")
                .args(["-c", REAP, "sh", &leader.id().to_string()])
                .arg(folder.path()),
        )?;
        Ok(Self { folder: folder.keep(), leader, reaper })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Writes a file in the folder and returns its path.
    pub fn write(&self, name: &str, data: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, data).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Starts a program in the group and in the folder, appending its output to `NAME.log` there.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.folder.join(format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log)?;
        let child = command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .process_group(self.leader.id().try_into()?)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Process { name: name.to_owned(), child, log })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the child's pipe first.
        let _ = self.reaper.wait();
        let _ = self.leader.wait();
    }
}

/// A running program, killed when dropped.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that programs of this name have printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Sends a signal, named as `kill -s` names it: `TERM`, `STOP`, `CONT`.
    pub fn signal(&mut self, signal: &str) -> Result<()> {
        ensure!(self.exit_status()?.is_none(), "{} has already ended", self.name);
        let pid = self.id().to_string();
        let sent =
            Command::new("sh").args(["-c", r#"kill -s "$1" "$2""#, "sh", signal, &pid]).status()?;
        ensure!(sent.success(), "cannot send {signal} to {}", self.name);
        Ok(())
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal("TERM")?;
        wait::until(Duration::from_secs(60), || self.exit_status()?.context("it still runs"))
            .with_context(|| format!("{} does not end after SIGTERM", self.name))
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Polls `ready` until it succeeds. Fails with the end of the log if the program exits or takes too long.
    pub fn wait_until(&mut self, mut ready: impl FnMut() -> Result<()>) -> Result<()> {
        let outcome = wait::until(Duration::from_secs(180), || match self.exit_status()? {
            Some(status) => Ok(Some(status)),
            None => ready().map(|()| None),
        });
        let cause = match outcome {
            Ok(None) => return Ok(()),
            Ok(Some(status)) => status.to_string(),
            Err(error) => format!("{error:#}"),
        };
        bail!("{} did not become ready: {cause}\n{}", self.name, tail(self.log().lines(), 30))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The last `count` lines of a log.
pub fn tail<'a>(lines: impl Iterator<Item = &'a str>, count: usize) -> String {
    let lines: Vec<_> = lines.collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn closing_the_pipe_is_enough_to_end_the_children_and_remove_the_folder() {
        let mut sandbox = Sandbox::new().unwrap();
        let mut sleeper = sandbox.spawn("sleeper", Command::new("sleep").arg("600")).unwrap();

        // All that happens when this process is killed.
        sandbox.leader.stdin.take();
        sandbox.reaper.stdin.take();

        let status =
            wait::until(Duration::from_secs(60), || sleeper.exit_status()?.context("running"))
                .unwrap();
        assert_eq!(status.signal(), Some(9));
        sandbox.reaper.wait().unwrap();
        assert!(!sandbox.path().exists());
    }

    #[test]
    fn a_program_that_exits_early_is_reported_with_its_log() {
        let sandbox = Sandbox::new().unwrap();
        let mut process = sandbox
            .spawn("broken", Command::new("sh").args(["-c", "echo bad flag; exit 3"]))
            .unwrap();
        let error = process.wait_until(|| bail!("not yet")).unwrap_err().to_string();
        assert!(error.contains("exit status: 3") && error.contains("bad flag"), "{error}");
    }
}
