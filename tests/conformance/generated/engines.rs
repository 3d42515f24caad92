//! Renders generated templates with our engine, one at a time, and with Helm, many to a chart.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hrr_render::{Capabilities, Chart, File, KubeVersion, Offline, Request, Values};

/// What a template printed, with bytes that are not ASCII escaped, or why it failed.
pub type Outcome = Result<String, String>;

/// A chart in which each template works on its own copy of the values and prints its number and its output.
fn chart(values: &str, templates: &BTreeMap<usize, &str>) -> Vec<File> {
    let metadata = "apiVersion: v2\nname: generated\nversion: 1.0.0\n";
    let wrapped = templates.iter().map(|(number, template)| {
        let call = format!(r#"include "{number}" (dict "Values" (deepCopy .Values.AsMap))"#);
        let text = format!(r#"{{{{ define "{number}" }}}}{template}{{{{ end }}}}out: {number}/{{{{ {call} | b64enc }}}}"#);
        (format!("templates/case-{number}.yaml"), text)
    });
    let fixed = [("Chart.yaml", metadata), ("values.yaml", values)]
        .map(|(name, text)| (name.to_owned(), text.to_owned()));
    fixed
        .into_iter()
        .chain(wrapped)
        .map(|(name, text)| File { name, data: text.into_bytes() })
        .collect()
}

fn outputs(manifest: &str) -> impl Iterator<Item = (usize, Outcome)> {
    manifest.lines().filter_map(|line| line.strip_prefix("out: ")?.split_once('/')).map(
        |(number, output)| {
            (
                number.parse().unwrap(),
                Ok(STANDARD.decode(output).unwrap().escape_ascii().to_string()),
            )
        },
    )
}

pub fn ours(values: &str, template: &str) -> Outcome {
    let chart = Chart::from_files(chart(values, &[(0, template)].into()))
        .map_err(|error| error.to_string())?;
    let cluster = Capabilities::new(KubeVersion::live("v1.33.0", "1", "33"), Default::default());
    let given = Values::default();
    let request = Request::install("generated", "default", &given, &cluster);
    let rendered =
        hrr_render::render(&chart, &request, &Offline).map_err(|error| error.to_string())?;
    outputs(&rendered.manifests[0].text).next().unwrap().1
}

/// Helm stops at the first failure, so each template that fails costs another run, without it.
pub fn helm(
    program: &Path,
    values: &str,
    mut templates: BTreeMap<usize, &str>,
) -> BTreeMap<usize, Outcome> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("templates")).unwrap();
    for file in chart(values, &templates) {
        fs::write(folder.path().join(file.name), file.data).unwrap();
    }
    let mut outcomes = BTreeMap::new();
    while !templates.is_empty() {
        let run = Command::new(program)
            .args(["template", "generated"])
            .arg(folder.path())
            .env("TZ", "UTC")
            .output()
            .unwrap();
        if run.status.success() {
            outcomes.extend(outputs(&String::from_utf8_lossy(&run.stdout)));
            break;
        }
        let error = String::from_utf8_lossy(&run.stderr).into_owned();
        let culprit = error
            .split_once("templates/case-")
            .and_then(|(_, rest)| rest.split_once('.')?.0.parse().ok());
        let Some(number) = culprit else {
            panic!("Helm refuses the chart: {error}\nvalues.yaml:\n{values}")
        };
        templates.remove(&number);
        fs::remove_file(folder.path().join(format!("templates/case-{number}.yaml"))).unwrap();
        outcomes.insert(number, Err(error));
    }
    outcomes
}
