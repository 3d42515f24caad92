//! Reading a chart from a folder, as Helm does: in name order, following links, and obeying `.helmignore`.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use hrr_render::{File, Ignore, MAX_CHART_BYTES, MAX_FILES};

use super::read_file;

pub(super) fn read(root: &Path) -> anyhow::Result<Vec<File>> {
    ensure!(root.join("Chart.yaml").exists(), "Chart.yaml is missing");
    let rules = root.join(".helmignore");
    let mut ignore = if rules.exists() {
        Ignore::parse(&read_file(&rules).context(".helmignore")?)?
    } else {
        Ignore::default()
    };

    let (mut files, mut bytes, mut entries) = (Vec::new(), 0, 0);
    let mut pending = names_in(root, "")?;
    while let Some(name) = pending.pop() {
        let path = root.join(&name);
        let unreadable = || format!("cannot read {name}");
        let kind = fs::metadata(&path).with_context(unreadable)?.file_type();
        // Folders and what is ignored count too, since links can repeat them without end.
        entries += 1;
        ensure!(entries <= MAX_FILES, "the chart has more than {MAX_FILES} files and folders");
        if ignore.ignores(&name, kind.is_dir())? {
            continue;
        }
        if kind.is_dir() {
            pending.extend(names_in(&path, &format!("{name}/")).with_context(unreadable)?);
            continue;
        }
        ensure!(kind.is_file(), "{name} is not a regular file");
        let data = read_file(&path).with_context(unreadable)?;
        bytes += data.len();
        ensure!(bytes <= MAX_CHART_BYTES, "the chart is larger than {} MiB", MAX_CHART_BYTES >> 20);
        files.push(File { name, data });
    }
    Ok(files)
}

/// The names in a folder, each after `prefix`, last first.
fn names_in(folder: &Path, prefix: &str) -> anyhow::Result<Vec<String>> {
    let names =
        fs::read_dir(folder)?.map(|entry| Ok(format!("{prefix}{}", entry?.file_name().display())));
    let mut names = names.collect::<anyhow::Result<Vec<_>>>()?;
    names.sort_by(|a, b| b.cmp(a));
    Ok(names)
}
