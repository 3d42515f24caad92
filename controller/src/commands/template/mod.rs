//! `hrr template`: what `helm template` prints, for a chart on this machine. It starts no runtime and no TLS.

mod folder;
mod listing;

use std::io::{self, Read};
use std::path::Path;
use std::{fs, mem};

use anyhow::{Context, bail, ensure};
use clap::{Arg, ArgAction};
use hrr_render::{Capabilities, Chart, KubeVersion, MAX_CHART_BYTES, Offline, Request, Values};

#[derive(clap::Args)]
#[command(args_override_self = true, mut_args = as_in_helm)]
#[command(override_usage = "hrr template [OPTIONS] [NAME] <CHART>")]
pub struct Args {
    /// The release's name [default: release-name]
    #[arg(value_name = "NAME")]
    first: Option<String>,
    /// A chart's folder or .tgz archive
    #[arg(value_name = "CHART")]
    second: Option<String>,
    /// The release's namespace
    #[arg(short, long, env = "HELM_NAMESPACE", default_value = "default")]
    namespace: String,
    /// A YAML file of values, or - for standard input; later files win
    #[arg(short = 'f', long, value_name = "FILE", value_delimiter = ',')]
    values: Vec<String>,
    /// Set values, such as a.b=1,c[0]=x
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Set values to strings
    #[arg(long, value_name = "KEY=TEXT")]
    set_string: Vec<String>,
    /// Set values to JSON, or merge a JSON object
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// Set values to the contents of files
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// Set one value to a string, taken exactly as it is
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
    /// The Kubernetes version that templates see [default: 1.36.0]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// APIs to add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION[/KIND]", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Leave the values unchecked against values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,
    /// Set .Release.IsUpgrade instead of .Release.IsInstall
    #[arg(long)]
    is_upgrade: bool,
    #[command(flatten)]
    selection: listing::Selection,
}

/// In Helm, a switch may be given `=true` or `=false`, and any other flag takes the next word, whatever it starts with.
fn as_in_helm(arg: Arg) -> Arg {
    match arg.get_action() {
        ArgAction::SetTrue => arg
            .action(ArgAction::Set)
            .value_name("BOOL")
            .value_parser(go_bool)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value("false")
            .hide_default_value(true),
        _ if arg.is_positional() => arg,
        _ => arg.allow_hyphen_values(true),
    }
}

fn go_bool(text: &str) -> anyhow::Result<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => bail!("expected true or false"),
    }
}

/// Renders the chart and prints it.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let (name, path) = match (args.first.as_deref(), args.second.as_deref()) {
        (Some(name), Some(path)) => (name, path),
        (Some(path), None) => ("release-name", path),
        (None, _) => bail!("name a chart's folder or archive, as in `hrr template web ./chart`"),
    };
    let kube_version = match args.kube_version.as_deref() {
        None | Some("") => KubeVersion::default(),
        Some(text) => KubeVersion::parse(text).context("--kube-version")?,
    };
    let apis = args.api_versions.iter().filter(|api| !api.is_empty()).cloned();
    let capabilities = Capabilities::offline(kube_version).with_extra(apis);
    let values = read_values(args)?;
    let chart = load_chart(Path::new(path)).with_context(|| path.to_owned())?;
    let namespace = if args.namespace.is_empty() { "default" } else { &args.namespace };
    let request = Request {
        is_upgrade: args.is_upgrade,
        skip_schema_validation: args.skip_schema_validation,
        ..Request::install(name, namespace, &values, &capabilities)
    };
    let rendered = hrr_render::render(&chart, &request, &Offline)?;
    // The process is about to end, and freeing a large chart piece by piece takes time.
    mem::forget(chart);
    listing::print(&rendered, &args.selection)
}

/// Helm applies each kind of flag in this order, wherever it stands on the command line.
fn read_values(args: &Args) -> anyhow::Result<Values> {
    let mut values = Values::default();
    for path in args.values.iter().filter(|path| !path.is_empty()) {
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
