//! The command line, read as Helm reads it.

use std::ffi::OsString;

use anyhow::bail;
use clap::{Arg, ArgAction, Parser};

use crate::listing::Selection;

/// Render a local chart and print it, as `helm template` does
#[derive(Parser)]
#[command(args_override_self = true, mut_args = as_in_helm)]
#[command(override_usage = "hrr template [OPTIONS] [NAME] <CHART>")]
pub struct Args {
    /// The release's name [default: release-name]
    #[arg(value_name = "NAME")]
    pub(crate) first: Option<String>,
    /// A chart's folder or .tgz archive
    #[arg(value_name = "CHART")]
    pub(crate) second: Option<String>,
    /// The release's namespace
    #[arg(short, long, env = "HELM_NAMESPACE", default_value = "default")]
    pub(crate) namespace: String,
    /// A YAML file of values, or - for standard input; later files win
    #[arg(short = 'f', long, value_name = "FILE", value_parser = go_list)]
    pub(crate) values: Vec<List>,
    /// Set values, such as a.b=1,c[0]=x
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// Set values to strings
    #[arg(long, value_name = "KEY=TEXT")]
    pub(crate) set_string: Vec<String>,
    /// Set values to JSON, or merge a JSON object
    #[arg(long, value_name = "KEY=JSON")]
    pub(crate) set_json: Vec<String>,
    /// Set values to the contents of files
    #[arg(long, value_name = "KEY=FILE")]
    pub(crate) set_file: Vec<String>,
    /// Set one value to a string, taken exactly as it is
    #[arg(long, value_name = "KEY=TEXT")]
    pub(crate) set_literal: Vec<String>,
    /// The Kubernetes version that templates see [default: 1.36.0]
    #[arg(long, value_name = "VERSION")]
    pub(crate) kube_version: Option<String>,
    /// APIs to add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION[/KIND]", value_parser = go_list)]
    pub(crate) api_versions: Vec<List>,
    /// Leave the values unchecked against values.schema.json
    #[arg(long)]
    pub(crate) skip_schema_validation: bool,
    /// Set .Release.IsUpgrade instead of .Release.IsInstall
    #[arg(long)]
    pub(crate) is_upgrade: bool,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

/// The value of a flag that takes several items at once.
type List = Vec<String>;

impl Args {
    /// Reads a command line that starts at the word `template`.
    pub fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        Self::try_parse_from(words)
    }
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

/// Helm reads a list as one line of CSV, so an item in double quotes may hold commas.
fn go_list(text: &str) -> anyhow::Result<List> {
    let mut rest = text.lines().find(|line| !line.is_empty());
    let mut items = Vec::new();
    while let Some(text) = rest {
        let mut in_quotes = false;
        let end = text.find(|c| {
            in_quotes ^= c == '"';
            c == ',' && !in_quotes
        });
        let item = &text[..end.unwrap_or(text.len())];
        items.push(match item.strip_prefix('"').and_then(|item| item.strip_suffix('"')) {
            Some(inside) if !inside.replace("\"\"", "").contains('"') => {
                inside.replace("\"\"", "\"")
            }
            _ if item.contains('"') => {
                bail!("as in CSV, put an item that holds a \" in quotes, and double that \"")
            }
            _ => item.to_owned(),
        });
        rest = end.map(|comma| &text[comma + 1..]);
    }
    Ok(items)
}
