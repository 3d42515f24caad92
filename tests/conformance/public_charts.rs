//! The corpus of public charts that `HRR_TEST_CORPUS` names.

use std::fs;
use std::process::Command;

use anyhow::Result;
use hrr_render::{Chart, Values};
use hrr_testbed::{Programs, corpus};
use serde_json::{Value, json};

use crate::compare::{Agreement, Report};
use crate::{discover, rows};

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn public_charts_render_as_in_helm() -> Result<()> {
    let corpus = corpus()?;
    let report = Report::of(&discover::cases(&corpus)?).verdict()?;
    // Guards against agreeing by failing alike, as both would on a wrong path.
    let listed = rows(&corpus.join("cases.tsv"))?;
    assert_eq!(report.agreements.len(), listed.len());
    assert_eq!(
        report.count(Agreement::BothFail),
        listed.iter().filter(|row| row[4] == "error").count()
    );
    Ok(())
}

/// `hrr template` shows nothing of the chart in a release record, which `helm get values --all` and rollbacks read.
#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn public_charts_are_recorded_as_by_helm() -> Result<()> {
    let (helm, corpus) = (Programs::get()?.helm, corpus()?);
    let installable = |row: &Vec<String>| row[2] == "-" && row[3] == "yes" && row[4] == "ok";
    let mut compared = 0;
    for row in rows(&corpus.join("cases.tsv"))?.into_iter().filter(installable) {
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
