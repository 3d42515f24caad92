//! `hrr template` against Helm 4.2.0, run live. No expected output is stored.

mod compare;
mod discover;
mod flags;
mod generated;
mod harness;
mod probes;
mod public_charts;
mod unstable;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// A `Chart.yaml` to which more lines can be added.
const CHART_YAML: &str = "apiVersion: v2\nname: probe\nversion: 1.2.3\nappVersion: 4.5.6\n";

/// Writes files below a folder, making the folders between.
fn write_files(root: &Path, files: &[(&str, impl AsRef<[u8]>)]) -> Result<()> {
    for (name, data) in files {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(path, data)?;
    }
    Ok(())
}

/// The rows of a tab-separated file, below its header.
fn rows(path: &Path) -> Result<Vec<Vec<String>>> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.lines().skip(1).map(|line| line.split('\t').map(String::from).collect()).collect())
}
