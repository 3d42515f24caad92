//! Reads objects from files as users keep them: YAML or JSON, several documents, lists, folders and standard input.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The most that is read of one file.
const FILE_BYTES: u64 = 64 << 20;

/// The objects in these files and folders, in order. `-` is standard input.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let each = paths
        .iter()
        .map(|path| read(path).with_context(|| format!("cannot read {}", path.display())));
    Ok(each.collect::<Result<Vec<_>>>()?.concat())
}

fn read(path: &Path) -> Result<Vec<Value>> {
    if path.is_dir() {
        let mut files: Vec<_> =
            path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.retain(|file| {
            file.is_file()
                && file.extension().is_some_and(|e| e == "yaml" || e == "yml" || e == "json")
        });
        files.sort();
        let each = files.iter().map(|file| read(file).with_context(|| file.display().to_string()));
        return Ok(each.collect::<Result<Vec<_>>>()?.concat());
    }
    let input: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let text = std::io::read_to_string(input.take(FILE_BYTES + 1))?;
    ensure!(text.len() as u64 <= FILE_BYTES, "it is larger than {} MiB", FILE_BYTES >> 20);
    Ok(hrr_objects::parse(&text)?)
}
