//! What one run of a program costs, as the kernel counts it.
//!
//! Linux starts a child's peak memory at its parent's. So the program is started by a fresh copy of this one, which
//! is smaller than anything measured.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use wait4::Wait4;

/// The cost of a finished process.
#[derive(Clone, Copy)]
pub struct Usage {
    /// User and system time of all threads.
    pub cpu_ms: f64,
    pub wall_ms: f64,
    /// Peak resident memory.
    pub peak_mib: f64,
    /// `None` if a signal ended it.
    pub exit_code: Option<i32>,
}

/// Runs a program with its output discarded, and gives its cost and what it wrote to standard error.
pub fn measure(program: &Path, args: &[OsString]) -> anyhow::Result<(Usage, String)> {
    let output = Command::new(std::env::current_exe()?)
        .args(["usage", "--"])
        .arg(program)
        .args(args)
        .output()?;
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{errors}");
    let (cpu_ms, wall_ms, peak_mib, exit_code) = serde_json::from_slice(&output.stdout)?;
    Ok((Usage { cpu_ms, wall_ms, peak_mib, exit_code }, errors))
}

/// The arguments of the copy that starts the program.
#[derive(clap::Args)]
pub struct Args {
    program: OsString,
    args: Vec<OsString>,
}

/// Runs the program and prints its cost, for [`measure`] to read.
pub fn report(Args { program, args }: &Args) -> anyhow::Result<()> {
    let started = Instant::now();
    let child = Command::new(program).args(args).stdin(Stdio::null()).stdout(Stdio::null()).spawn();
    let ended = child.with_context(|| format!("cannot run {}", program.display()))?.wait4()?;
    let cpu_ms = (ended.rusage.utime + ended.rusage.stime).as_secs_f64() * 1e3;
    let peak_mib = ended.rusage.maxrss as f64 / f64::from(1 << 20);
    println!(
        "{}",
        serde_json::json!([
            cpu_ms,
            started.elapsed().as_secs_f64() * 1e3,
            peak_mib,
            ended.status.code()
        ])
    );
    Ok(())
}
