//! What a running process has cost so far, from `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// Linux reports times in these ticks, whatever its own clock rate.
const TICKS_PER_SECOND: f64 = 100.0;

/// User and system time of a process.
pub fn cpu_seconds(id: u32) -> Result<f64> {
    two_times(id, 11)
}

/// The same of the children that it has waited for.
pub fn children_cpu_seconds(id: u32) -> Result<f64> {
    two_times(id, 13)
}

fn two_times(id: u32, first_field: usize) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("unexpected /proc format")?;
    let ticks: Result<f64, _> =
        fields.split_whitespace().skip(first_field).take(2).map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_PER_SECOND)
}

/// The most memory that it has had resident.
fn peak_mib(id: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("unexpected /proc format")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

/// The CPU seconds and the peak MiB of several processes together.
pub fn total(ids: &[u32]) -> Result<(f64, f64)> {
    ids.iter()
        .try_fold((0.0, 0.0), |(cpu, mib), &id| Ok((cpu + cpu_seconds(id)?, mib + peak_mib(id)?)))
}
