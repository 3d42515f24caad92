//! `hrr crd`: prints the CRD.

use kube::CustomResourceExt;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args) -> anyhow::Result<()> {
    super::print(serde_saphyr::to_string(&hrr_crd::HelmRenderedRelease::crd())?)
}
