//! What hrr's pure rules assume of the API server and of Helm, checked against both. No operator runs here.

mod apply;
mod records;

use std::path::Path;
use std::sync::LazyLock;

use hrr_testbed::{Api, Cluster, ClusterOptions};

use crate::support::*;

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    Cluster::start(ClusterOptions { controllers: false, audit: false, ..ClusterOptions::default() })
        .must()
});

fn api() -> &'static Api {
    CLUSTER.api()
}

fn namespace(name: &str) -> &str {
    api()
        .apply(
            "test",
            "",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )
        .must();
    name
}

fn run(program: &Path, namespace: &str, args: &str) -> Ran {
    let mut command = CLUSTER.command(program);
    Ran::of(
        command
            .args(args.split_whitespace())
            .args(["-n", namespace])
            .current_dir(CLUSTER.sandbox().path()),
    )
}
