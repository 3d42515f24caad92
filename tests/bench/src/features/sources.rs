//! From applying a resource until it is `Ready`: cold, from a server and a chart that the operator has never seen,
//! and warm, for a second resource with the same source.
//!
//! Only three objects of a chart are deployed, so that the time is the source's.

use anyhow::Result;
use hrr_testbed::{Chart, GitServer, Registry, RegistryAuth, Repository};
use serde_json::{Value, json};

use super::{Bench, Sample, inputs};
use crate::stage::{output, repository_source};

pub fn run(bench: &Bench) -> Result<()> {
    let [small, large] = &bench.charts;
    for entries in [10, 30 * bench.large] {
        let others = inputs::other_entries(entries);
        let input = format!("Index of {entries} entries, {} kB", others.len() / 1000);
        bench.rows(|| {
            let (repository, chart) = (Repository::start()?, unseen(bench, &small.chart));
            repository.add(&chart)?;
            repository.put("index.yaml", others.clone() + &inputs::last_entry(&chart)?);
            let url = repository.url();
            let for_helm = [&chart.name, "--repo", &url];
            cold_and_warm(
                bench,
                "Repository",
                &input,
                &repository_source(&url, &chart),
                Some(&for_helm),
            )
        })?;
    }
    let large_title = format!("{} templates", large.deployments);
    let charts = [(&small.chart, &small.title, 0), (&large.chart, &large_title, 5 * bench.large)];
    for (chart, title, _) in charts {
        bench.rows(|| {
            let (registry, chart) = (Registry::start(RegistryAuth::Open)?, unseen(bench, chart));
            registry.push(&chart)?;
            let url = registry.url(&chart.name);
            let source = json!({"oci": {"url": url, "version": chart.version, "plainHTTP": true}});
            cold_and_warm(
                bench,
                "OCI",
                title,
                &source,
                Some(&[&url, "--version", &chart.version, "--plain-http"]),
            )
        })?;
    }
    for (chart, title, files) in charts {
        bench.rows(|| {
            let git = git_server(bench, &unseen(bench, chart), files)?;
            let source = json!({"git": {"url": git.url(), "revision": "main", "path": chart.name}});
            cold_and_warm(
                bench,
                "Git",
                &format!("{title}, beside {files} other files"),
                &source,
                None,
            )
        })?;
    }
    Ok(())
}

/// The operator knows a chart by its content, whichever server it came from.
fn unseen(bench: &Bench, chart: &Chart) -> Chart {
    chart.clone().file("serial", bench.namespaces.get().to_string())
}

fn git_server(bench: &Bench, chart: &Chart, other_files: usize) -> Result<GitServer> {
    let (git, repository) = (GitServer::start()?, Repository::start()?);
    repository.add(chart)?;
    let unpack = ["pull", &chart.name, "--repo", &repository.url(), "--untar", "--untardir"];
    output(bench.stage.helm().args(unpack).arg(git.folder()))?;
    for index in 0..other_files {
        git.write(
            &format!("other/{}/{index}.txt", index / 50),
            format!("line of file {index}\n").repeat(100),
        )?;
    }
    git.commit()?;
    // As on a real server, a fetch then copies a pack and does not have to make one.
    git.git(&["repack", "-adq"])?;
    Ok(git)
}

/// `for_helm` names the chart to `helm install`, if Helm can fetch it.
fn cold_and_warm(
    bench: &Bench,
    kind: &str,
    input: &str,
    source: &Value,
    for_helm: Option<&[&str]>,
) -> Result<[Sample; 2]> {
    let values = json!({"replicaCount": 0, "components": 1});
    let install = |name| {
        let spec = json!({"source": source, "valuesObject": values});
        let time = bench.install(&bench.new_namespace()?, name, spec)?;
        anyhow::Ok(Sample::new(&format!("{kind}, {name}"), input, time))
    };
    let (mut cold, warm) = (install("cold")?, install("warm")?);
    if let Some(chart) = for_helm {
        let args = [
            "install",
            "twin",
            "--wait",
            "-n",
            &bench.new_namespace()?,
            "--set-json",
            &values.to_string(),
        ];
        cold = cold.beside(
            "`helm install --wait`",
            bench.time(|| output(bench.stage.helm().args(args).args(chart)))?,
        );
    }
    Ok([cold, warm])
}
