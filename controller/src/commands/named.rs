//! One resource in the cluster, named on the command line.

use anyhow::{Context, Result, bail};
use hrr_crd::{HelmRenderedRelease, KIND};
use kube::{Api, ResourceExt};

use super::connection::NamespacedArgs;

// Which resource, in which cluster.
#[derive(clap::Args)]
pub struct NamedArgs {
    /// The HelmRenderedRelease
    #[arg(value_name = "NAME", value_parser = name)]
    name: String,

    #[command(flatten)]
    connection: NamespacedArgs,
}

/// A resource as it was read, and the clients that reach it.
pub struct Named {
    pub client: kube::Client,
    pub api: Api<HelmRenderedRelease>,
    pub resource: HelmRenderedRelease,
}

impl NamedArgs {
    pub async fn read(&self) -> Result<Named> {
        read(self.connection.client().await?, &self.name).await
    }
}

/// Reads a resource in the client's default namespace.
pub async fn read(client: kube::Client, name: &str) -> Result<Named> {
    let api = Api::default_namespaced(client.clone());
    let namespace = client.default_namespace();
    let found = api.get_opt(name).await.map_err(crate::cluster::ApiError::from);
    let found = found.with_context(|| format!("cannot read {KIND} {namespace}/{name}"))?;
    let resource = found.with_context(|| format!("namespace {namespace} has no {KIND} {name}"))?;
    Ok(Named { client, api, resource })
}

/// A name, alone or as `kubectl get -o name` prints it.
pub fn name(text: &str) -> Result<String> {
    let (kind, name) = text.split_once('/').unwrap_or(("hrr", text));
    let kind = kind.split('.').next().unwrap_or_default().trim_end_matches('s');
    let is_valid = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let is_ours = kind == "hrr" || kind.eq_ignore_ascii_case(KIND);
    if !is_ours || !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_valid) {
        bail!("it is not the name of a {KIND}; give a namespace with -n");
    }
    Ok(name.into())
}

/// `namespace/name`.
pub fn title(resource: &HelmRenderedRelease) -> String {
    format!("{}/{}", resource.home(), resource.name_any())
}

/// A command about this resource, for the user to copy.
pub fn command(verb: &str, resource: &HelmRenderedRelease) -> String {
    format!("{} {verb} {} -n {}", super::invoked_as(), resource.name_any(), resource.home())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_names_as_kubectl_prints_them() {
        for text in
            ["web", "hrr/web", "helmrenderedrelease.hrr.dev/web", "HelmRenderedReleases/web"]
        {
            assert_eq!(name(text).unwrap(), "web");
        }
        for text in ["", "..", "team-a/web", "web?watch=1", "hrr/web/status"] {
            assert!(name(text).is_err(), "{text}");
        }
    }
}
