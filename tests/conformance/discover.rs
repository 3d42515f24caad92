//! Finding the cases in a folder of charts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::compare::Case;

/// Every chart at or below `path`, once with its defaults and once with each of its values files.
///
/// A chart is a `.tgz` or a folder with `Chart.yaml`. Its values files are those in its `ci/` folder, and for
/// `charts/NAME.tgz` those in `values/NAME/`.
pub fn cases(path: &Path) -> Result<Vec<Case>> {
    let is_archive = path.extension().is_some_and(|extension| extension == "tgz");
    if !is_archive && !path.join("Chart.yaml").exists() {
        let nested = entries(path)?.iter().map(|entry| cases(entry)).collect::<Result<Vec<_>>>()?;
        return Ok(nested.into_iter().flatten().collect());
    }
    let (folder, name) = path.parent().zip(path.file_name()).context("a chart needs a name")?;
    let values = match path.file_stem() {
        Some(stem) if is_archive => folder.join("../values").join(stem),
        _ => path.join("ci"),
    };
    let chart = format!("./{}", name.display());
    let mut cases = vec![Case::new(name.to_string_lossy(), folder, &chart, &[])];
    for file in entries(&values)? {
        if file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
            let name =
                format!("{} -f {}", name.display(), file.file_name().unwrap_or_default().display());
            cases.push(Case::new(name, folder, &chart, &["-f", &file.to_string_lossy()]));
        }
    }
    Ok(cases)
}

/// What is in a folder, in name order. Nothing if it is not a folder.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut entries =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries)
}
