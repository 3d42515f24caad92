//! Small charts and renders for unit tests.

use serde_json::json;

use crate::{Capabilities, Chart, Error, File, Host, KubeVersion, Rendered, Request, Values};

pub(crate) const CHART_YAML: &str = "apiVersion: v2\nname: c\nversion: 1.0.0\n";

/// A chart of these files, with a plain `Chart.yaml` unless they include one.
pub(crate) fn chart(files: &[(&str, &str)]) -> Chart {
    let files = [("Chart.yaml", CHART_YAML)].iter().chain(files);
    Chart::from_files(
        files
            .map(|(name, data)| File { name: name.to_string(), data: data.as_bytes().into() })
            .collect(),
    )
    .unwrap()
}

/// Has one Secret and one schema, and forbids nodes.
pub(crate) struct Outside;

impl Host for Outside {
    fn lookup(
        &self,
        _: &str,
        kind: &str,
        _: &str,
        name: &str,
    ) -> Result<Option<serde_json::Value>, String> {
        match (kind, name) {
            ("Node", _) => Err("nodes are forbidden".into()),
            (_, "db") => {
                Ok(Some(json!({"metadata": {"generation": 3}, "data": {"password": "eA=="}})))
            }
            _ => Ok(None),
        }
    }

    fn schema(&self, url: &str) -> Result<Vec<u8>, String> {
        match url {
            "https://schemas.example/port.json" => {
                Ok(br#"{"$defs": {"port": {"maximum": 65535}}}"#.into())
            }
            _ => Err("not served".into()),
        }
    }
}

/// Renders for an EKS cluster with these values, after `adjust` has changed the request.
pub(crate) fn render_with(
    chart: &Chart,
    yaml: &str,
    adjust: impl FnOnce(&mut Request<'_>),
) -> Result<Rendered, Error> {
    let mut values = Values::default();
    values.merge_yaml(yaml.as_bytes())?;
    let capabilities =
        Capabilities::new(KubeVersion::live("v1.34.3-eks-036c24b", "1", "34+"), Default::default());
    let mut request = Request::install("r", "ns", &values, &capabilities);
    adjust(&mut request);
    crate::render(chart, &request, &Outside)
}
