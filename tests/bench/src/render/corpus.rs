//! CPU time and memory over a corpus of real charts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hrr_render::Budget;

use super::needs::Needs;
use super::{Bench, Pair, arguments, cost};

const HEAVIEST: usize = 20;
const LARGE_CHART: &str = "kube-prometheus-stack";

struct Case {
    name: String,
    chart: PathBuf,
    /// Unknown if the render fails.
    makes_keys: Option<bool>,
    usage: Pair,
}

impl Case {
    fn ratio(&self) -> f64 {
        self.usage.helm.cpu_ms / self.usage.hrr.cpu_ms
    }

    /// The ratio without each side's start-up. hrr's rest counts as at least 0.1 ms, about the noise of a reading.
    fn net_ratio(&self, empty: Pair) -> f64 {
        (self.usage.helm.cpu_ms - empty.helm.cpu_ms).max(0.1)
            / (self.usage.hrr.cpu_ms - empty.hrr.cpu_ms).max(0.1)
    }
}

pub(super) fn run(bench: &Bench, empty: Pair, corpus: &Path, filter: &str) -> anyhow::Result<()> {
    let list = corpus.join("cases.tsv");
    let list =
        fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
    let (mut cases, mut needs) = (Vec::new(), Needs::new());
    for row in list.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>()) {
        let [name, chart, values, ..] = row[..] else { continue };
        if name.contains(filter) {
            let (chart, values) =
                (corpus.join(chart), (values != "-").then(|| corpus.join(values)));
            let makes_keys = needs.add(&chart, values.as_deref())?;
            let usage = bench.compare(&arguments(&chart, values.as_deref()))?;
            cases.push(Case { name: name.into(), chart, makes_keys, usage });
        }
    }
    ensure!(!cases.is_empty(), "no case matches");
    cases.sort_by(|a, b| b.usage.helm.cpu_ms.total_cmp(&a.usage.helm.cpu_ms));
    // A case that fails may have made keys first, if its chart does so with other values.
    let (with_keys, plain): (Vec<_>, Vec<_>) = cases.iter().partition(|case| {
        let is_keyed = |other: &Case| other.chart == case.chart && other.makes_keys == Some(true);
        case.makes_keys.unwrap_or_else(|| cases.iter().any(is_keyed))
    });
    let heaviest = &plain[..plain.len().min(HEAVIEST)];

    println!("\n## Helm's CPU time over hrr's\n");
    println!(
        "| Cases | Count | Median Helm ms | Median hrr ms | Geometric mean | Lowest | Lowest case |"
    );
    println!("|---|--:|--:|--:|--:|--:|---|");
    summary("Without keys or bcrypt", &plain, Case::ratio);
    summary("The same, less an empty chart", &plain, |case| case.net_ratio(empty));
    summary("Helm's heaviest", heaviest, Case::ratio);
    summary("The same, less an empty chart", heaviest, |case| case.net_ratio(empty));
    summary("With keys or bcrypt", &with_keys, Case::ratio);
    summary("All", &cases.iter().collect::<Vec<_>>(), Case::ratio);

    println!(
        "\n## Helm's heaviest cases\n\n| Case | Helm | hrr | Ratio | Less an empty chart |\n|---|--:|--:|--:|--:|"
    );
    for case in heaviest {
        let (helm, hrr) = (cost(case.usage.helm), cost(case.usage.hrr));
        println!(
            "| {} | {helm} | {hrr} | {:.1} | {:.1} |",
            case.name,
            case.ratio(),
            case.net_ratio(empty)
        );
    }

    println!("\n## Peak memory\n\n| Case | Helm MiB | hrr MiB | hrr's share |\n|---|--:|--:|--:|");
    for Case { name, usage: Pair { helm, hrr }, .. } in
        cases.iter().filter(|case| case.name.starts_with(LARGE_CHART))
    {
        println!(
            "| {name} | {:.1} | {:.1} | {:.2} |",
            helm.peak_mib,
            hrr.peak_mib,
            hrr.peak_mib / helm.peak_mib
        );
    }

    let (default, mib) = (Budget::default(), f64::from(1 << 20));
    let slowest =
        |cases: &[&Case]| cases.iter().map(|case| case.usage.hrr.cpu_ms).fold(0.0, f64::max);
    println!("\n## Budgets\n\n| | Depth | Steps | MiB | ms |\n|---|--:|--:|--:|--:|");
    let rows = [
        ("Enough for every case without keys", needs.without_keys, slowest(&plain)),
        ("Enough for every case with keys", needs.with_keys, slowest(&with_keys)),
        ("Default", default, default.time.as_secs_f64() * 1e3),
    ];
    for (title, Budget { depth, steps, bytes, .. }, ms) in rows {
        println!("| {title} | {depth} | {steps} | {:.1} | {ms:.0} |", bytes as f64 / mib);
    }
    Ok(())
}

fn summary(title: &str, cases: &[&Case], ratio: impl Fn(&Case) -> f64) {
    let Some(lowest) = cases.iter().min_by(|a, b| ratio(a).total_cmp(&ratio(b))) else { return };
    let mean = (cases.iter().map(|case| ratio(case).ln()).sum::<f64>() / cases.len() as f64).exp();
    let median = |time: fn(&Pair) -> f64| {
        let mut times: Vec<_> = cases.iter().map(|case| time(&case.usage)).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    let (helm, hrr) = (median(|pair| pair.helm.cpu_ms), median(|pair| pair.hrr.cpu_ms));
    println!(
        "| {title} | {} | {helm:.1} | {hrr:.1} | {mean:.1} | {:.1} | {} |",
        cases.len(),
        ratio(lowest),
        lowest.name
    );
}
