//! `hrr crd`: prints the CRD.

use hrr_crd::definition::{self, Webhook};

use crate::operator::DEFAULT_SERVICE;

#[derive(clap::Args)]
pub struct Args {
    /// Name the conversion webhook of an operator in this namespace [default: leave that to the operator]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// The webhook's Service in that namespace
    #[arg(long, value_name = "NAME", default_value = DEFAULT_SERVICE, requires = "namespace")]
    webhook_service: String,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut crd = definition::crd();
    if let Some(namespace) = args.namespace.clone() {
        crd["spec"]["conversion"] =
            Webhook::Service { namespace, name: args.webhook_service.clone() }.conversion();
    }
    super::print(hrr_render::to_yaml(&crd) + "\n")
}
