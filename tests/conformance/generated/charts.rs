//! Generated trees of charts, YAML and TOML texts, and values schemas.

use std::path::Path;

use anyhow::Result;
use hrr_testbed::Chart;

use super::grammar::Generator;
use super::seeds;
use crate::compare::{Agreement, Case, Report};
use crate::write_files;

const TREES_PER_SEED: usize = 30;
const TEXTS_PER_SEED: usize = 1000;
const SCHEMAS_PER_SEED: usize = 400;

fn generator(seed: u64) -> Generator {
    Generator::with_rules(include_str!("charts.txt"), seed)
}

fn chart_yaml(name: &str, dependencies: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: 1.2.3\ndependencies: {dependencies}\n")
}

#[test]
#[ignore = "needs Helm"]
fn values_flow_through_subcharts_as_in_helm() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut cases = Vec::new();
    for seed in seeds() {
        let mut generator = generator(seed);
        for number in 0..TREES_PER_SEED {
            let root = scratch.path().join(format!("{seed}-{number}"));
            let mut shown = format!("seed {seed}");
            for (folder, name, dependencies, values) in [
                (".", "top", Some("root-dependencies"), "root-values"),
                ("charts/a", "a", Some("sub-dependencies"), "sub-values"),
                ("charts/a/charts/c", "c", None, "sub-values"),
                ("charts/b", "b", None, "sub-values"),
            ] {
                let dependencies =
                    dependencies.map_or("null".into(), |rule| generator.generate(rule));
                let values = generator.generate(values);
                shown += &format!("\n  {name}: {dependencies} {values}");
                let template = "# {{ toJson .Values }}\n# {{ toJson .Chart.Dependencies }}".into();
                let files = [
                    ("Chart.yaml", chart_yaml(name, &dependencies)),
                    ("values.yaml", values),
                    ("templates/t", template),
                ];
                write_files(&root.join(folder), &files)?;
            }
            let given = generator.generate("root-values");
            write_files(&root, &[("given.yaml", &given)])?;
            cases.push(Case::new(
                format!("{shown}\n  given: {given}\n"),
                &root,
                ".",
                &["-f", "given.yaml"],
            ));
        }
    }
    assert!(Report::of(&cases).verdict()?.count(Agreement::BothFail) < cases.len() / 2);
    Ok(())
}

#[test]
#[ignore = "needs Helm"]
fn yaml_and_toml_are_read_as_in_helm() -> Result<()> {
    // Each text is shown beside what it gives. How a fault is worded is not compared.
    let template = r#"{{ range .Files.Get "yaml.json" | fromJsonArray }}{{ $map := fromYaml . }}
# {{ toJson . }} {{ if contains "converting" (toString $map.Error) }}fails{{ else }}{{ list $map (fromYamlArray .) | toJson }}{{ end }}
{{- end }}{{ range .Files.Get "toml.json" | fromJsonArray }}{{ $map := fromToml . }}
# {{ toJson . }} {{ if $map.Error }}fails{{ else }}{{ toJson $map }}{{ end }}
{{- end }}"#;
    for seed in seeds() {
        let (scratch, mut generator) = (tempfile::tempdir()?, generator(seed));
        let mut texts = |rule| {
            serde_json::Value::from_iter((0..TEXTS_PER_SEED).map(|_| generator.generate(rule)))
                .to_string()
        };
        let (yaml, toml) = (texts("yaml"), texts("toml"));
        let files = [
            ("Chart.yaml", crate::CHART_YAML),
            ("templates/t", template),
            ("yaml.json", &yaml),
            ("toml.json", &toml),
        ];
        write_files(scratch.path(), &files)?;
        let case = Case::new(format!("seed {seed}"), scratch.path(), ".", &[]);
        assert_eq!(case.compare()?, Agreement::SameBytes);
        let failures = String::from_utf8(case.hrr()?.stdout)?.matches("fails\n").count();
        assert!(
            (TEXTS_PER_SEED / 10..TEXTS_PER_SEED * 3 / 2).contains(&failures),
            "{failures} texts fail"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs Helm"]
fn schemas_accept_what_helm_accepts() -> Result<()> {
    let mut differences = Vec::new();
    for seed in seeds() {
        let (scratch, mut generator) = (tempfile::tempdir()?, generator(seed));
        // One run of Helm checks every subchart, and names each one that fails.
        let mut parent = Chart::new("parent", "1.0.0");
        let mut pairs = Vec::new();
        for number in 0..SCHEMAS_PER_SEED {
            let (schema, values) =
                (generator.generate("schema"), format!("v: {}", generator.generate("json")));
            let chart = Chart::new(&format!("s{number}"), "1.0.0")
                .values(&values)
                .file("values.schema.json", &schema)
                .archive()?;
            pairs.push((format!("{schema} {values}"), ours(scratch.path(), &chart)?));
            parent = parent.file(&format!("charts/s{number}.tgz"), chart);
        }
        write_files(scratch.path(), &[("parent.tgz", parent.archive()?)])?;
        let complaints =
            String::from_utf8(Case::new("", scratch.path(), "./parent.tgz", &[]).helm()?.stderr)?;
        let accepted = pairs.iter().filter(|(_, error)| error.is_empty()).count();
        assert!(
            (SCHEMAS_PER_SEED / 5..SCHEMAS_PER_SEED * 4 / 5).contains(&accepted),
            "{accepted} are accepted"
        );
        for (number, (pair, error)) in pairs.iter().enumerate() {
            if complaints.contains(&format!("s{number}:\n")) == error.is_empty() {
                differences.push(format!("seed {seed}: {pair}\n  hrr: {error:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

/// Our error for a packed chart, which is empty if it renders.
fn ours(folder: &Path, chart: &[u8]) -> Result<String> {
    write_files(folder, &[("one.tgz", chart)])?;
    let output = Case::new("", folder, "./one.tgz", &[]).hrr()?;
    anyhow::ensure!(matches!(output.status.code(), Some(0 | 1)), "hrr ends with {}", output.status);
    Ok(String::from_utf8(output.stderr)?)
}
