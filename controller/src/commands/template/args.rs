//! The flags of `hrr template`. They follow Helm's rules, which `tests/conformance/flags.rs` compares with Helm.

use clap::{Arg, ArgAction};

use super::go_flags::{List, go_bool, go_list};

#[derive(clap::Args)]
#[command(
    override_usage = "hrr template [OPTIONS] [NAME] <CHART>",
    args_override_self = true,
    mut_args = as_in_helm
)]
pub struct Args {
    /// The release's name [default: release-name]
    pub(super) name: Option<String>,

    /// A chart's folder or .tgz archive
    pub(super) chart: Option<String>,

    /// The release's namespace [default: default]
    #[arg(short, long, env = "HELM_NAMESPACE")]
    pub(super) namespace: Option<String>,

    /// A YAML file of values, or - for standard input; later files win
    #[arg(short = 'f', long, value_name = "FILE", value_parser = go_list)]
    pub(super) values: Vec<List>,

    /// Set values, such as a.b=1,c[0]=x
    #[arg(long, value_name = "KEY=VALUE")]
    pub(super) set: Vec<String>,

    /// Set values to strings
    #[arg(long, value_name = "KEY=TEXT")]
    pub(super) set_string: Vec<String>,

    /// Set values to JSON, or merge a JSON object
    #[arg(long, value_name = "KEY=JSON")]
    pub(super) set_json: Vec<String>,

    /// Set values to the contents of files
    #[arg(long, value_name = "KEY=FILE")]
    pub(super) set_file: Vec<String>,

    /// Set one value to a string, taken exactly as it is
    #[arg(long, value_name = "KEY=TEXT")]
    pub(super) set_literal: Vec<String>,

    /// The Kubernetes version that templates see [default: 1.36.0]
    #[arg(long, value_name = "VERSION")]
    pub(super) kube_version: Option<String>,

    /// APIs to add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION[/KIND]", value_parser = go_list)]
    pub(super) api_versions: Vec<List>,

    /// Leave the values unchecked against values.schema.json
    #[arg(long)]
    pub(super) skip_schema_validation: bool,

    /// Render as for an upgrade of the release, not its first install
    #[arg(long)]
    pub(super) is_upgrade: bool,

    /// Print the files in crds/ too
    #[arg(long)]
    pub(super) include_crds: bool,

    /// Print only what these templates give, such as templates/service.yaml or 'templates/rbac/*'
    #[arg(short, long, value_name = "PATH")]
    pub(super) show_only: Vec<String>,

    /// Leave out hooks, tests included
    #[arg(long)]
    pub(super) no_hooks: bool,

    /// Leave out test hooks
    #[arg(long)]
    pub(super) skip_tests: bool,
}

/// A switch may have a value, but only after `=`. Any other flag takes the next word, even one that starts with `-`.
fn as_in_helm(arg: Arg) -> Arg {
    match arg.get_action() {
        ArgAction::SetTrue => arg
            .num_args(0..=1)
            .require_equals(true)
            .hide_default_value(true)
            .value_name("BOOL")
            .value_parser(go_bool),
        _ if arg.is_positional() => arg,
        _ => arg.allow_hyphen_values(true),
    }
}
