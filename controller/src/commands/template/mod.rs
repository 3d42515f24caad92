//! `hrr template`: what `helm template` prints, for a chart on this machine. It starts no runtime and no TLS.

mod args;
mod folder;
mod go_flags;
mod listing;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::Args as _;
use hrr_render::{Capabilities, Chart, KubeVersion, MAX_CHART_BYTES, Offline, Request, Values};

pub use self::args::Args;

/// Adjusts the words that follow `template`, so that clap finds the same values in them as Helm does.
pub fn adjust_words(words: &mut [OsString]) {
    go_flags::keep_lone_equals(&Args::augment_args(clap::Command::new("template")), words);
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    hrr_render::with_render_stack(|| print_and_exit(args))?
}

fn print_and_exit(args: &Args) -> anyhow::Result<()> {
    // clap fills the arguments from the left, so a single one arrives as the name.
    let (name, path) = match (&args.name, &args.chart) {
        (Some(name), Some(path)) => (name.as_str(), path),
        (Some(path), None) => ("release-name", path),
        (None, _) => bail!("name a chart's folder or archive, as in `hrr template web ./chart`"),
    };
    let kube_version = match args.kube_version.as_deref() {
        None | Some("") => KubeVersion::default(),
        Some(text) => KubeVersion::parse(text).context("--kube-version")?,
    };
    let apis = args.api_versions.iter().flat_map(|list| &list.0).cloned();
    let capabilities = Capabilities::offline(kube_version).with_extra(apis);
    let values = read_values(args)?;
    let chart = load_chart(Path::new(path)).with_context(|| path.to_owned())?;
    let namespace = args.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("default");
    let request = Request {
        is_upgrade: args.is_upgrade,
        skip_schema_validation: args.skip_schema_validation,
        ..Request::install(name, namespace, &values, &capabilities)
    };
    let rendered = hrr_render::render(&chart, &request, &Offline)?;
    listing::print(&rendered, args)?;
    // Freeing the chart and its output piece by piece would take a twentieth of a small render.
    std::process::exit(0)
}

/// Helm applies each kind of flag in this order, wherever it stands on the command line.
fn read_values(args: &Args) -> anyhow::Result<Values> {
    let mut values = Values::default();
    for path in args.values.iter().flat_map(|list| &list.0) {
        values.merge_yaml(&read_input(path)?).with_context(|| path.clone())?;
    }
    args.set_json.iter().try_for_each(|text| values.set_json(text)).context("--set-json")?;
    args.set.iter().try_for_each(|text| values.set(text)).context("--set")?;
    args.set_string.iter().try_for_each(|text| values.set_string(text)).context("--set-string")?;
    let contents = |path: &str| read_input(path).map_err(|error| format!("{error:#}"));
    args.set_file
        .iter()
        .try_for_each(|text| values.set_file(text, contents))
        .context("--set-file")?;
    args.set_literal
        .iter()
        .try_for_each(|text| values.set_literal(text))
        .context("--set-literal")?;
    Ok(values)
}

fn read_input(path: &str) -> anyhow::Result<Vec<u8>> {
    let data = if path.trim() == "-" { read_all(io::stdin(), 0) } else { read_file(path.as_ref()) };
    data.with_context(|| format!("cannot read {path}"))
}

fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let file = fs::File::open(path)?;
    read_all(&file, usize::try_from(file.metadata()?.len())?)
}

fn read_all(source: impl Read, expected_size: usize) -> anyhow::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(expected_size.min(MAX_CHART_BYTES));
    source.take(MAX_CHART_BYTES as u64 + 1).read_to_end(&mut data)?;
    ensure!(data.len() <= MAX_CHART_BYTES, "larger than {} MiB", MAX_CHART_BYTES >> 20);
    Ok(data)
}

fn load_chart(path: &Path) -> anyhow::Result<Chart> {
    ensure!(
        path.exists(),
        "no such folder or archive; to render a published chart, run `helm pull` first"
    );
    Ok(if path.is_dir() {
        Chart::from_files(folder::read(path)?)?
    } else {
        Chart::from_archive(&read_file(path)?)?
    })
}
