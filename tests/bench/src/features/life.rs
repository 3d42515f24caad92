//! One release from install to uninstall, beside a twin that Helm's CLI looks after.

use anyhow::Result;
use hrr_testbed::Repository;
use serde_json::{Value, json};

use super::{Bench, CALM, Input, Sample, expect};
use crate::stage::{output, output_with_code, repository_source, resource};
use crate::watch::{Step, repair_time};

const NAME: &str = "app";
/// The annotation that a diff adds to each Deployment.
const ADDED: &str = "bench-added";

pub fn run(bench: &Bench) -> Result<()> {
    let repository = Repository::start()?;
    bench.charts.iter().try_for_each(|input| {
        repository.add(&input.chart)?;
        bench.rows(|| live(bench, input, &repository.url()))
    })
}

fn live(bench: &Bench, input: &Input, url: &str) -> Result<[Sample; 6]> {
    let (ours, theirs) = (bench.new_namespace()?, bench.new_namespace()?);
    let archive = bench.write("chart.tgz", input.chart.archive()?)?;
    let values = json!({"replicaCount": 0});
    let changed = json!({"replicaCount": 0, "podAnnotations": {ADDED: "yes"}});
    let spec = |values: &Value| json!({"source": repository_source(url, &input.chart), "valuesObject": values});
    let helm = |args: &[&str]| output(bench.stage.helm().args(args).args(["-n", &theirs]));
    let helm_on_chart = |verb, flag, values: &Value| {
        helm(&[verb, flag, NAME, &archive.to_string_lossy(), "--set-json", &values.to_string()])
    };
    let sample = |feature, time| Sample::new(feature, &input.title, time);

    let install = sample("Install", bench.install(&ours, NAME, spec(&values))?).beside(
        "`helm install --wait`",
        bench.time(|| helm_on_chart("install", "--wait", &values))?,
    );

    let status = bench.time(|| output(bench.hrr().args(["status", NAME, "-n", &ours])))?;
    let status = sample("`hrr status`", status)
        .beside("`helm status`", bench.time(|| helm(&["status", NAME]))?);

    let file = bench.write("changed.json", resource(NAME, spec(&changed)).to_string())?;
    let our_diff = bench.time(|| {
        let diff = output_with_code(bench.hrr().args(["diff", "-n", &ours, "-f"]).arg(file), 1)?;
        expect(&diff, ADDED, input.deployments)
    })?;
    let their_diff = bench.time(|| {
        let file =
            bench.write("changed.yaml", helm_on_chart("template", "--no-hooks", &changed)?)?;
        let args = ["diff", "--server-side", "--field-manager=helm", "-n", &theirs, "-f"];
        expect(
            &output_with_code(bench.kubectl().args(args).arg(file), 1)?,
            ADDED,
            input.deployments,
        )
    })?;
    let diff = sample("`hrr diff`", our_diff).beside("`helm template`, `kubectl diff`", their_diff);

    let import = bench.time(|| {
        let printed = output(bench.hrr().args(["import", NAME, "-n", &theirs, "--repo", url]))?;
        expect(&printed, "kind: HelmRenderedRelease", 1)
    })?;
    let import = sample("`hrr import` of a Helm release", import)
        .beside("`helm get all`", bench.time(|| helm(&["get", "all", NAME]))?);

    let api = bench.stage.api();
    bench.stage.settle(CALM)?;
    let repair = sample("A deleted Service is back", repair_time(api, &ours)?);

    let uninstall = bench.time(|| {
        api.delete(&api.path("hrr", &ours, NAME)?, &json!({}))?.success()?;
        bench.progress.wait(1, Step::Gone)
    })?;
    let uninstall = sample("Uninstall", uninstall)
        .beside("`helm uninstall`", bench.time(|| helm(&["uninstall", NAME]))?);
    Ok([install, status, diff, import, repair, uninstall])
}
