//! `hrr template`: what `helm template` prints, for a chart on this machine. It starts no runtime and no TLS.
//!
//! A small chart takes less time to render than the program takes to page in. As a crate of its own, this code lies
//! together in the binary, and not spread among the operator's.

mod args;
mod flags;
mod folder;
mod listing;

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::{env, fs, mem};

use anyhow::{Context, bail, ensure};
use hrr_render::{Capabilities, Chart, KubeVersion, MAX_CHART_BYTES, Offline, Request, Values};

use self::args::Args;
pub use self::flags::description;

/// Runs the command with the words that follow `template`, and gives `print` the output in pieces.
pub fn run(words: &[OsString], print: fn(&[&str]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let args = &Args::parse(words)?;
    if args.help {
        return print(&[&description().render_help().to_string()]);
    }
    let (name, path) = match &args.positional[..] {
        [name, path] => (name.as_str(), path),
        [path] => ("release-name", path),
        [] => bail!("name a chart's folder or archive, as in `hrr template web ./chart`"),
        [_, _, extra, ..] => bail!("unexpected argument {extra}; a switch takes its value after ="),
    };
    let kube_version = match args.kube_version.last().map(String::as_str) {
        None | Some("") => KubeVersion::default(),
        Some(text) => KubeVersion::parse(text).context("--kube-version")?,
    };
    let apis = args.api_versions.iter().cloned();
    let capabilities = Capabilities::offline(kube_version).with_extra(apis);
    let values = read_values(args)?;
    let chart = load_chart(Path::new(path)).with_context(|| path.to_owned())?;
    let namespace = args.namespace.last().cloned().or_else(|| env::var("HELM_NAMESPACE").ok());
    let namespace = namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("default");
    let request = Request {
        is_upgrade: args.is_upgrade,
        skip_schema_validation: args.skip_schema_validation,
        ..Request::install(name, namespace, &values, &capabilities)
    };
    let rendered = hrr_render::render(&chart, &request, &Offline)?;
    listing::print(&rendered, args, print)?;
    // The process is about to end, and freeing these piece by piece takes time.
    mem::forget((chart, values, rendered));
    Ok(())
}

/// Helm applies each kind of flag in this order, wherever it stands on the command line.
fn read_values(args: &Args) -> anyhow::Result<Values> {
    let mut values = Values::default();
    for path in &args.values {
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
