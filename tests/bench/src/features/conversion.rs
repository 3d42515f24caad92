//! Listing resources as v1alpha1, which takes the webhook, and as v1alpha2, which is stored.

use anyhow::{Result, ensure};
use hrr_testbed::Repository;
use serde_json::json;

use super::{Bench, Sample, expect};
use crate::parallel::{WRITERS, in_parallel};
use crate::stage::{metric, output, repository_source, resource};

pub fn run(bench: &Bench) -> Result<()> {
    let (stage, repository) = (&bench.stage, Repository::start()?);
    let source = repository_source(&repository.url(), &bench.charts[0].chart);
    // Suspended, they are quick to set up.
    let spec = json!({"source": source, "valuesObject": {"replicaCount": 0}, "suspend": true});
    for count in [10, bench.large] {
        let namespace = bench.new_namespace()?;
        in_parallel(count, WRITERS, |index| {
            stage.apply(&namespace, &resource(&format!("r{index}"), spec.clone()))
        })?;
        let list = |version| {
            let path =
                format!("/apis/hrr.dev/{version}/namespaces/{namespace}/helmrenderedreleases");
            bench.time(|| {
                expect(
                    &output(bench.kubectl().args(["get", "--raw", &path]))?,
                    r#""kind":"HelmRenderedRelease""#,
                    count,
                )
            })
        };
        let conversions = || metric(&bench.operator, "hrr_conversions_total");
        bench.rows(|| {
            let (before, time) = (conversions()?, list("v1alpha1")?);
            ensure!(conversions()? > before, "the list did not go through the webhook");
            let sample =
                Sample::new("`kubectl get --raw` as v1alpha1", &format!("{count} resources"), time);
            Ok([sample.beside("As v1alpha2", list("v1alpha2")?)])
        })?;
    }
    Ok(())
}
