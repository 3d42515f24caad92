//! Our own probes of templates and charts, in tests/probes.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::compare::{Agreement, Case, Report};
use crate::{CHART_YAML, discover, rows, write_files};

fn probes() -> Result<PathBuf> {
    Ok(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/probes").canonicalize()?)
}

#[test]
fn probe_charts_render_as_in_helm() -> Result<()> {
    let cases = discover::cases(&probes()?.join("charts"))?;
    let report = Report::of(&cases).verdict()?;
    assert_eq!(
        report.count(Agreement::BothFail),
        cases.iter().filter(|case| case.name.contains("error-")).count()
    );
    Ok(())
}

#[test]
fn probe_expressions_render_as_in_helm() -> Result<()> {
    let (probes, scratch) = (probes()?, tempfile::tempdir()?);
    let mut cases = Vec::new();
    for row in rows(&probes.join("expressions.tsv"))? {
        let (id, snippet, chart) = (&row[0], &row[2], scratch.path().join(&row[0]));
        let template = format!(
            "{{{{- define \"probe\" -}}}}{snippet}{{{{- end -}}}}\napiVersion: v1\nkind: ConfigMap\n\
             metadata:\n  name: probe\ndata:\n  out: {{{{ include \"probe\" . | toJson }}}}\n"
        );
        write_files(&chart, &[("Chart.yaml", CHART_YAML), ("templates/probe.yaml", &template)])?;
        for name in ["values.yaml", "files"] {
            std::os::unix::fs::symlink(probes.join(name), chart.join(name))?;
        }
        cases.push(Case::new(format!("{id} {snippet}"), &chart, ".", &[]));
    }
    let report = Report::of(&cases).verdict()?;
    assert!(report.count(Agreement::BothFail) < cases.len() / 2);
    Ok(())
}
