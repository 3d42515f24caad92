//! Where the corpus of public charts is. It is other people's work, so the project does not hold it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const VARIABLE: &str = "HRR_TEST_CORPUS";

/// The folder that `HRR_TEST_CORPUS` names. It is an error if the variable is unset or the folder holds no corpus, so
/// that no test passes by finding nothing.
pub fn corpus() -> Result<PathBuf> {
    let folder = std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty());
    let folder = folder.with_context(|| {
        format!("set {VARIABLE} to a folder of public charts, as docs/testing.md describes")
    })?;
    checked(folder.as_ref())
        .with_context(|| format!("{VARIABLE} names {}, which is no corpus", folder.display()))
}

fn checked(folder: &Path) -> Result<PathBuf> {
    let folder = folder.canonicalize()?;
    let cases =
        std::fs::read_to_string(folder.join("cases.tsv")).context("cannot read cases.tsv")?;
    let charts: Vec<_> = cases.lines().skip(1).filter_map(|row| row.split('\t').nth(1)).collect();
    ensure!(!charts.is_empty(), "cases.tsv lists no case");
    for chart in charts {
        ensure!(folder.join(chart).is_file(), "cases.tsv lists {chart}, which is missing");
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_folder_is_a_corpus_only_with_cases_and_their_charts() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        let fault = || checked(folder.path()).unwrap_err().to_string();
        assert_eq!(fault(), "cannot read cases.tsv");
        write("cases.tsv", "case\tchart\n");
        assert_eq!(fault(), "cases.tsv lists no case");
        write("cases.tsv", "case\tchart\nweb/default\tweb.tgz\n");
        assert_eq!(fault(), "cases.tsv lists web.tgz, which is missing");
        write("web.tgz", "");
        assert_eq!(checked(folder.path()).unwrap(), folder.path().canonicalize().unwrap());
    }
}
