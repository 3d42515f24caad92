//! How cost grows with the number of templates, of values and of output bytes.

use anyhow::ensure;

use super::{Bench, Pair, arguments, chart, cost};

type Files = Vec<(String, String)>;

/// What grows, how much of it a large real chart has, and a chart with any amount.
type Dimension = (&'static str, usize, fn(usize) -> Files);

const DIMENSIONS: [Dimension; 3] =
    [("templates", 200, templates), ("values", 5000, values), ("KiB of output", 500, output)];

pub(super) fn run(bench: &Bench, empty: Pair) -> anyhow::Result<()> {
    println!(
        "\n## Growth\n\nThe factors are hrr's, and its time is less an empty chart. Linear growth is 10.\n"
    );
    println!(
        "| Size | Helm | hrr | Helm at 10 times | hrr at 10 times | Time factor | Memory factor |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (what, size, files) in DIMENSIONS {
        let at = |size| bench.compare(&arguments(chart(&files(size))?.path(), None));
        let (small, large) = (at(size)?, at(10 * size)?);
        ensure!(
            small.hrr.exit_code == Some(0) && large.hrr.exit_code == Some(0),
            "the chart of many {what} fails"
        );
        let time = (large.hrr.cpu_ms - empty.hrr.cpu_ms) / (small.hrr.cpu_ms - empty.hrr.cpu_ms);
        let memory = large.hrr.peak_mib / small.hrr.peak_mib;
        let costs = [small.helm, small.hrr, large.helm, large.hrr].map(cost).join(" | ");
        println!("| {size} {what} | {costs} | {time:.1} | {memory:.1} |");
    }
    Ok(())
}

fn config_map(name: &str, data: &str) -> (String, String) {
    (
        format!("templates/{name}.yaml"),
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{data}\n"),
    )
}

/// Each file defines a template and includes it ten times, once through `tpl`, which in Helm copies every definition.
fn templates(count: usize) -> Files {
    let file = |index| {
        let include = format!(r#"include "t{index}" ."#);
        let mut data = format!("  first: {{{{ tpl `{{{{ {include} }}}}` . }}}}\n");
        data.extend((1..10).map(|entry| format!("  k{entry}: {{{{ {include} | quote }}}}\n")));
        data += &format!(r#"{{{{ define "t{index}" }}}}"#);
        data += r#"{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 }}{{ end }}"#;
        config_map(&format!("c{index}"), &data)
    };
    (0..count).map(file).collect()
}

/// The values are copied, merged, set one by one and written out.
fn values(count: usize) -> Files {
    let values =
        (0..count).map(|index| format!("  key{index}: value {index}\n")).collect::<String>();
    let data = "{{- $all := merge (dict) (deepCopy .Values.all) }}\
        {{- range $key, $value := .Values.all }}{{ $_ := set $all (upper $key) $value }}{{ end }}\
        {{- toYaml $all | nindent 2 }}";
    vec![("values.yaml".into(), format!("all:\n{values}")), config_map("all", data)]
}

fn output(kib: usize) -> Files {
    let line = r#"  key{{ printf "%07d" . }}: {{ repeat 47 "x" | quote }}"#;
    vec![config_map(
        "large",
        &format!("{{{{- range until {} }}}}\n{line}\n{{{{- end }}}}", kib * 1024 / 64),
    )]
}
