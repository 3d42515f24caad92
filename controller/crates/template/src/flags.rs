//! The flags, listed once for the parser, the help and shell completion.

use clap::{Arg, ArgAction, Command};

use self::Slot::{List, Switch, Text};
use crate::args::Args;

pub(crate) struct Flag {
    /// The long name, and then any short one.
    pub names: &'static [&'static str],
    pub slot: Slot,
    help: &'static str,
}

/// Where a flag's value goes, after what the help calls it.
pub(crate) enum Slot {
    Switch(fn(&mut Args) -> &mut bool),
    Text(&'static str, fn(&mut Args) -> &mut Vec<String>),
    /// Each value may hold several items.
    List(&'static str, fn(&mut Args) -> &mut Vec<String>),
}

pub(crate) static FLAGS: &[Flag] = &[
    Flag {
        names: &["--namespace", "-n"],
        slot: Text("NAMESPACE", |args| &mut args.namespace),
        help: "The release's namespace [env: HELM_NAMESPACE] [default: default]",
    },
    Flag {
        names: &["--values", "-f"],
        slot: List("FILE", |args| &mut args.values),
        help: "A YAML file of values, or - for standard input; later files win",
    },
    Flag {
        names: &["--set"],
        slot: Text("KEY=VALUE", |args| &mut args.set),
        help: "Set values, such as a.b=1,c[0]=x",
    },
    Flag {
        names: &["--set-string"],
        slot: Text("KEY=TEXT", |args| &mut args.set_string),
        help: "Set values to strings",
    },
    Flag {
        names: &["--set-json"],
        slot: Text("KEY=JSON", |args| &mut args.set_json),
        help: "Set values to JSON, or merge a JSON object",
    },
    Flag {
        names: &["--set-file"],
        slot: Text("KEY=FILE", |args| &mut args.set_file),
        help: "Set values to the contents of files",
    },
    Flag {
        names: &["--set-literal"],
        slot: Text("KEY=TEXT", |args| &mut args.set_literal),
        help: "Set one value to a string, taken exactly as it is",
    },
    Flag {
        names: &["--kube-version"],
        slot: Text("VERSION", |args| &mut args.kube_version),
        help: "The Kubernetes version that templates see [default: 1.36.0]",
    },
    Flag {
        names: &["--api-versions", "-a"],
        slot: List("GROUP/VERSION[/KIND]", |args| &mut args.api_versions),
        help: "APIs to add to .Capabilities.APIVersions",
    },
    Flag {
        names: &["--skip-schema-validation"],
        slot: Switch(|args| &mut args.skip_schema_validation),
        help: "Leave the values unchecked against values.schema.json",
    },
    Flag {
        names: &["--is-upgrade"],
        slot: Switch(|args| &mut args.is_upgrade),
        help: "Set .Release.IsUpgrade instead of .Release.IsInstall",
    },
    Flag {
        names: &["--include-crds"],
        slot: Switch(|args| &mut args.include_crds),
        help: "Print the files in crds/ too",
    },
    Flag {
        names: &["--show-only", "-s"],
        slot: Text("PATH", |args| &mut args.show_only),
        help: "Print only what these templates give, such as templates/service.yaml or 'templates/rbac/*'",
    },
    Flag {
        names: &["--no-hooks"],
        slot: Switch(|args| &mut args.no_hooks),
        help: "Leave out hooks, tests included",
    },
    Flag {
        names: &["--skip-tests"],
        slot: Switch(|args| &mut args.skip_tests),
        help: "Leave out test hooks",
    },
    Flag { names: &["--help", "-h"], slot: Switch(|args| &mut args.help), help: "Print help" },
];

/// The command as clap knows it, for help and shell completion.
pub fn description() -> Command {
    let describe = |flag: &Flag| {
        let long = flag.names[0].trim_start_matches('-');
        let short = flag.names.get(1).and_then(|name| name.chars().last());
        let arg = Arg::new(long).long(long).short(short).help(flag.help);
        match flag.slot {
            Switch(_) => arg.action(ArgAction::SetTrue),
            Text(value, _) | List(value, _) => arg.value_name(value).action(ArgAction::Append),
        }
    };
    Command::new("template")
        .about("Render a local chart and print it, as `helm template` does")
        .override_usage("hrr template [OPTIONS] [NAME] <CHART>")
        .disable_help_flag(true)
        .arg(Arg::new("NAME").help("The release's name [default: release-name]"))
        .arg(Arg::new("CHART").help("A chart's folder or .tgz archive"))
        .args(FLAGS.iter().map(describe))
}
