//! `cargo demo`: one release's life on a local cluster, told through kubectl and Helm.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hrr_testbed::{Chart, Cluster, ClusterOptions, Operator, Repository};

const HRR: &str = env!("CARGO_BIN_EXE_hrr");

/// Starts a local cluster and the operator, installs the example chart, and removes it with Helm.
#[derive(Parser)]
#[command(name = "cargo demo", bin_name = "cargo demo")]
struct Options {
    /// Leave the release installed, and keep the cluster up until Ctrl-C.
    #[arg(long)]
    keep: bool,
}

fn main() -> Result<()> {
    let Options { keep } = Options::parse();

    println!(
        "Starting etcd, kube-apiserver and kube-controller-manager. A stand-in node only pretends to run pods."
    );
    let cluster =
        Arc::new(Cluster::start(ClusterOptions { audit: false, ..ClusterOptions::default() })?);
    println!("Starting `hrr run`.");
    let mut operator = Operator::new(&cluster, HRR)?;
    operator.start()?;

    let charts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts");
    let repository = Repository::start()?;
    repository.add(&Chart::from_folder(&charts.join("hello"))?)?;
    let resource = fs::read_to_string(charts.join("hello.yaml"))?
        .replace("https://charts.example.com", &repository.url());
    cluster.sandbox().write("hello.yaml", resource)?;

    let bin = link_programs(&cluster)?;
    let show = |line: &str| {
        run(&cluster, &bin, line)
            .with_context(|| format!("the operator's log:\n{}", operator.log()))
    };
    show("kubectl apply -f hello.yaml")?;
    show("kubectl wait hrr/hello --for=condition=Ready --timeout=2m")?;
    show("kubectl get hrr")?;
    show("kubectl get deployments,services")?;
    show("helm list")?;
    if keep {
        explain(&cluster, &bin);
        loop {
            std::thread::park();
        }
    }
    show("helm uninstall hello")?;
    show(
        r#"kubectl wait hrr/hello --for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=Uninstalled --timeout=2m"#,
    )?;
    show("kubectl get hrr")?;
    show("kubectl get deployments,services")?;
    println!(
        "\nHelm removed the release, and hrr leaves it removed. `cargo demo --keep` leaves the cluster up."
    );
    Ok(())
}

/// A folder with every client under its usual name.
fn link_programs(cluster: &Cluster) -> Result<PathBuf> {
    let (bin, programs) = (cluster.sandbox().path().join("bin"), cluster.programs());
    fs::create_dir(&bin)?;
    for (name, program) in [
        ("hrr", Path::new(HRR)),
        ("kubectl-hrr", Path::new(HRR)),
        ("kubectl", &programs.kubectl),
        ("helm", &programs.helm),
        ("helm3", &programs.helm3),
    ] {
        symlink(program, bin.join(name))?;
    }
    Ok(bin)
}

/// Prints a command as one would type it, and runs it.
fn run(cluster: &Cluster, bin: &Path, line: &str) -> Result<()> {
    let words: Vec<_> = line.split(' ').collect();
    let quoted = words
        .iter()
        .map(|word| if word.contains('{') { format!("'{word}'") } else { word.to_string() });
    println!("\n$ {}", quoted.collect::<Vec<_>>().join(" "));
    let status = cluster
        .command(bin.join(words[0]))
        .args(&words[1..])
        .current_dir(cluster.sandbox().path())
        .status()?;
    ensure!(status.success(), "`{line}` ended with {status}");
    Ok(())
}

fn explain(cluster: &Cluster, bin: &Path) {
    println!(
        r#"
The cluster stays up until Ctrl-C, which removes it. In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={bin}:$PATH

  hrr status hello
  kubectl patch hrr hello --type=merge -p '{{"spec":{{"valuesObject":{{"replicaCount":3}}}}}}'
  hrr diff -f {folder}/hello.yaml
  helm history hello
  kubectl delete hrr hello

The chart repository is on loopback, so `hrr diff hello` needs `--allow-source-net 127.0.0.0/8`.
The resource and the logs of the operator and the control plane are in {folder}."#,
        kubeconfig = cluster.kubeconfig().display(),
        bin = bin.display(),
        folder = cluster.sandbox().path().display(),
    );
}
