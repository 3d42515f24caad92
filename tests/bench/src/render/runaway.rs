//! How soon, and in how much memory, hrr stops a chart that never ends. Helm is not run: it would not stop.

use super::{Bench, arguments, chart};
use crate::usage::measure;

pub(super) fn run(bench: &Bench) -> anyhow::Result<()> {
    println!(
        "\n## Runaway charts\n\n| Chart | Exit | Seconds | MiB | Message |\n|---|--:|--:|--:|---|"
    );
    let cases = include_str!("../../../../controller/crates/render/src/engine/runaway.tsv");
    for (name, template) in cases.lines().filter_map(|line| line.split_once('\t')) {
        let chart = chart(&[("templates/t.yaml".into(), template.into())])?;
        let (usage, errors) = measure(&bench.hrr, &arguments(chart.path(), None))?;
        let exit = usage.exit_code.map_or("signal".into(), |code| code.to_string());
        let cause = errors
            .rsplit(": ")
            .next()
            .unwrap_or_default()
            .split(" (from")
            .next()
            .unwrap_or_default()
            .trim();
        println!(
            "| {name} | {exit} | {:.2} | {:.0} | {cause:.80} |",
            usage.wall_ms / 1e3,
            usage.peak_mib
        );
    }
    Ok(())
}
