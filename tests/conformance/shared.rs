//! The public charts and the probes in ../shared.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use hrr_render::{Chart, Values};
use hrr_testbed::Programs;
use serde_json::{Value, json};

use crate::compare::{Agreement, Case, Report};
use crate::{CHART_YAML, discover, write_files};

fn shared(name: &str) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(name);
    path.canonicalize().with_context(|| format!("cannot find ../shared/{name}"))
}

/// The rows of a tab-separated file, below its header.
fn rows(name: &str) -> Result<Vec<Vec<String>>> {
    let text = fs::read_to_string(shared(name)?)?;
    Ok(text.lines().skip(1).map(|line| line.split('\t').map(String::from).collect()).collect())
}

#[test]
#[ignore = "needs ../shared"]
fn public_charts_render_as_in_helm() -> Result<()> {
    let report = Report::of(&discover::cases(&shared("corpus")?)?).verdict()?;
    // Guards against agreeing by failing alike, as both would on a wrong path.
    let listed = rows("corpus/cases.tsv")?;
    assert_eq!(report.agreements.len(), listed.len());
    assert_eq!(
        report.count(Agreement::BothFail),
        listed.iter().filter(|row| row[4] == "error").count()
    );
    Ok(())
}

#[test]
#[ignore = "needs ../shared"]
fn probe_charts_render_as_in_helm() -> Result<()> {
    let cases = discover::cases(&shared("probes/charts")?)?;
    let report = Report::of(&cases).verdict()?;
    assert_eq!(
        report.count(Agreement::BothFail),
        cases.iter().filter(|case| case.name.contains("error-")).count()
    );
    Ok(())
}

#[test]
#[ignore = "needs ../shared"]
fn probe_expressions_render_as_in_helm() -> Result<()> {
    let (probes, scratch) = (shared("probes")?, tempfile::tempdir()?);
    let mut cases = Vec::new();
    for row in rows("probes/expressions.tsv")? {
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

/// `hrr template` shows nothing of the chart in a release record, which `helm get values --all` and rollbacks read.
#[test]
#[ignore = "needs ../shared"]
fn public_charts_are_recorded_as_by_helm() -> Result<()> {
    let (helm, corpus) = (Programs::get()?.helm, shared("corpus")?);
    let installable = |row: &Vec<String>| row[2] == "-" && row[3] == "yes" && row[4] == "ok";
    let mut compared = 0;
    for row in rows("corpus/cases.tsv")?.into_iter().filter(installable) {
        let archive = corpus.join(&row[1]);
        let mut command = Command::new(&helm);
        command.args(["install", "r", "--dry-run=client", "-o", "json"]).arg(&archive).env_clear();
        let output = command.output()?;
        anyhow::ensure!(
            output.status.success(),
            "{}: {}",
            row[0],
            String::from_utf8_lossy(&output.stderr)
        );
        let mut theirs = serde_json::from_slice::<Value>(&output.stdout)?["chart"].take();
        let ours = Chart::from_archive(&fs::read(archive)?)?.to_record_for(&Values::default())?;
        for list in ["templates", "files"] {
            let files = theirs[list].as_array().into_iter().flatten();
            theirs[list] =
                files.map(|file| json!({"name": file["name"], "data": file["data"]})).collect();
        }
        for member in ["metadata", "lock", "templates", "values", "schema", "files"] {
            let (ours, theirs) = (&ours[member], &theirs[member]);
            assert!(
                ours == theirs,
                "{} {member}:\n{:.600}\n{:.600}",
                row[0],
                ours.to_string(),
                theirs.to_string()
            );
        }
        compared += 1;
    }
    assert!(compared > 50);
    Ok(())
}
