//! `hrr import` of files with one and with many of Argo CD's Applications and Flux's HelmReleases.

use anyhow::Result;

use super::{Bench, Sample, expect};
use crate::stage::output;

/// `NAME` stands for a name of its own.
const APPLICATION: &str = "---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: NAME, namespace: argocd}
spec:
  project: default
  destination: {name: in-cluster, namespace: NAME}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
  source:
    repoURL: https://charts.example.com
    chart: web
    targetRevision: 1.2.3
    helm:
      valuesObject: {replicaCount: 2, image: {tag: stable}}
      parameters: [{name: ingress.host, value: NAME.example.com}]
";

const HELM_RELEASE: &str = "---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: NAME}
spec: {url: 'https://charts.example.com', interval: 10m}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: NAME, namespace: NAME}
spec:
  interval: 10m
  chart:
    spec: {chart: web, version: 1.2.3, sourceRef: {kind: HelmRepository, name: charts}}
  values: {replicaCount: 2, image: {tag: stable}, ingress: {host: NAME.example.com}}
";

pub fn run(bench: &Bench) -> Result<()> {
    for (feature, text) in [
        ("`hrr import` of Applications", APPLICATION),
        ("`hrr import` of HelmReleases", HELM_RELEASE),
    ] {
        for count in [1, bench.large] {
            let documents = (0..count).map(|index| text.replace("NAME", &format!("app-{index}")));
            let file = bench.write("import.yaml", documents.collect::<String>())?;
            bench.rows(|| {
                let time = bench.time(|| {
                    let printed = output(bench.hrr().args(["import", "-f"]).arg(&file))?;
                    expect(&printed, "kind: HelmRenderedRelease", count)
                })?;
                Ok([Sample::new(feature, &format!("{count} in a file"), time)])
            })?;
        }
    }
    Ok(())
}
