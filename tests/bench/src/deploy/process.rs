//! What a running process has cost so far, from `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// Linux reports times in these ticks, whatever its own clock rate.
const TICKS_PER_SECOND: f64 = 100.0;

/// User and system time of a process and of the children that it has waited for.
pub fn cpu_seconds(id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("unexpected /proc format")?;
    let ticks: Result<f64, _> =
        fields.split_whitespace().skip(11).take(4).map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_PER_SECOND)
}

/// The most memory that it has had resident.
pub fn peak_mib(id: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("unexpected /proc format")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
