//! kubectl's flags for choosing a cluster and a namespace.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

// Which cluster to talk to.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl ClusterArgs {
    /// Loads the client configuration.
    pub async fn config(&self) -> anyhow::Result<Config> {
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match &self.kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await
            }
            None if self.context.is_some() => Config::from_kubeconfig(&options).await,
            None => {
                // The error's own text holds its causes.
                let inferred = Config::infer().await.map_err(|cause| anyhow!("{cause}"));
                return inferred.context("no cluster found: set --kubeconfig or KUBECONFIG");
            }
        };
        config.context("cannot use the kubeconfig")
    }
}

// Which cluster to talk to, and in which namespace.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct NamespacedArgs {
    /// The cluster.
    #[command(flatten)]
    pub cluster: ClusterArgs,

    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
}

impl NamespacedArgs {
    /// A client with the chosen namespace as its default.
    pub async fn client(&self) -> anyhow::Result<Client> {
        let mut config = self.cluster.config().await?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Ok(crate::cluster::connect(config)?)
    }
}
