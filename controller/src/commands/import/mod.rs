//! `hrr import`: prints the HelmRenderedRelease for an Argo CD Application, a Flux HelmRelease or a Helm release.
//!
//! The conversions are pure; only this file and `inspect` do I/O. No setting is dropped in silence, and no Secret's
//! data is printed unasked. A resource that may deploy something other than its original gets `approval: Manual`, so
//! piping the output to `kubectl apply` is safe.

mod argo;
mod argo_values;
mod flux;
mod flux_chart;
mod helm;
mod inspect;
mod resource;
mod settings;
mod source;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hrr_objects::ObjectId;
use hrr_release::{Record, Status, parse_secret_name};
use hrr_source::{IpNet, Options, Sources};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ListParams, PartialObjectMeta};
use serde_json::{Value, json};

use self::resource::Import;
use super::connection::NamespacedArgs;
use super::terminal::{Format, remark};

#[derive(clap::Args)]
pub struct Args {
    /// A Helm release in the cluster
    #[arg(
        value_name = "RELEASE",
        required_unless_present = "filename",
        conflicts_with = "filename"
    )]
    release: Option<String>,

    /// A file or folder with Argo CD Applications, or with Flux HelmReleases and their sources; - is standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,

    /// Fetch and render each chart, to tell whether it needs a ServiceAccount
    #[arg(long, conflicts_with = "release")]
    inspect: bool,

    /// A loopback or link-local network from which --inspect may fetch charts; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', requires = "inspect")]
    allow_source_net: Vec<IpNet>,

    /// Where the release's chart comes from, which Helm does not record: a chart repository, oci://..., or with
    /// --path a Git repository
    #[arg(long, value_name = "URL", conflicts_with = "filename")]
    repo: Option<String>,

    /// The chart's folder in the Git repository
    #[arg(long, value_name = "FOLDER", requires = "repo")]
    path: Option<String>,

    /// Print the release's values, which may hold secrets, instead of referring to a Secret
    #[arg(long, conflicts_with = "filename")]
    show_values: bool,

    /// The ServiceAccount that the resource is to act as
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,

    /// The output format
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    connection: NamespacedArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut outcomes = match &args.release {
        Some(name) => vec![Ok(from_cluster(name, args)?)],
        None => {
            let documents = super::files::read_all(&args.filename)?;
            convert(&documents, args.connection.namespace.as_deref().unwrap_or_default())
        }
    };
    ensure!(!outcomes.is_empty(), "found no Argo CD Application and no Flux HelmRelease");
    if args.inspect {
        super::block_on(async {
            let sources = Sources::new(Options {
                allowed_nets: args.allow_source_net.clone(),
                ..Options::default()
            })?;
            for import in outcomes.iter_mut().flatten() {
                inspect::inspect(import, &sources).await;
            }
            Ok(())
        })?;
    }

    let (mut resources, mut failures) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(import) => {
                let origin = import.origin.clone();
                let (resource, notes) = import.finish(args.service_account.as_deref());
                remark(format!("{origin}:"));
                notes.iter().for_each(|note| format!("  - {note}").lines().for_each(remark));
                resources.push(resource);
            }
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    super::print(match (args.output, resources.as_slice()) {
        (_, []) => String::new(),
        (Format::Json, [resource]) => Format::Json.text(resource),
        (Format::Json, _) => {
            Format::Json.text(&json!({"apiVersion": "v1", "kind": "List", "items": resources}))
        }
        (Format::Yaml, _) => resources
            .iter()
            .map(|resource| format!("---\n{}", Format::Yaml.text(resource)))
            .collect(),
    })?;
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// Converts whatever can be, in the order given. `namespace` serves for objects that name none, and may be empty.
fn convert(documents: &[Value], namespace: &str) -> Vec<Result<Import>> {
    let sources = flux_chart::Sources::among(documents);
    let mut outcomes = Vec::new();
    for document in documents {
        let id = ObjectId::of(document);
        let imports = match (id.group.as_str(), id.kind.as_str()) {
            ("argoproj.io", "Application") => argo::convert(document, namespace),
            ("helm.toolkit.fluxcd.io", "HelmRelease") => {
                flux::convert(document, &sources, namespace).map(|one| vec![one])
            }
            ("argoproj.io", "ApplicationSet") => {
                Err(anyhow::anyhow!("import the Applications that it generates"))
            }
            _ => continue,
        };
        match imports {
            Ok(imports) => outcomes.extend(imports.into_iter().map(Ok)),
            Err(error) => outcomes.push(Err(error.context(id.to_string().trim_end().to_owned()))),
        }
    }
    outcomes
}

fn from_cluster(name: &str, args: &Args) -> Result<Import> {
    ensure!(!Path::new(name).is_file() || args.repo.is_some(), "{name} is a file: use -f {name}");
    let is_name =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
    ensure!(is_name, "{name:?} is not the name of a Helm release");
    let record = super::block_on(current_record(name, &args.connection))?;
    let Some(repo) = &args.repo else {
        bail!(
            "Helm does not record where chart {} came from: name its repository with --repo",
            record.chart_name()
        );
    };
    helm::convert(&record, repo, args.path.as_deref(), args.show_values)
}

/// The deployed revision, or else the newest.
async fn current_record(name: &str, connection: &NamespacedArgs) -> Result<Record> {
    let client = connection.client().await?;
    let namespace = client.default_namespace().to_owned();
    let history = Api::<PartialObjectMeta<Secret>>::default_namespaced(client.clone())
        .list(&ListParams::default().labels(&format!("owner=helm,name={name}")))
        .await
        .with_context(|| format!("cannot list the Secrets in namespace {namespace}"))?;
    let revisions = history.iter().filter_map(|secret| {
        let (_, version) = parse_secret_name(secret.metadata.name.as_ref()?)?;
        let status = Status::parse(secret.metadata.labels.as_ref()?.get("status")?);
        Some((status == Status::Deployed, version))
    });
    let (_, version) = revisions
        .max()
        .with_context(|| format!("namespace {namespace} has no Helm release {name}"))?;
    let secret = Api::<Secret>::default_namespaced(client)
        .get(&hrr_release::secret_name(name, version))
        .await?;
    Ok(Record::from_secret(&secret)?)
}
