//! The charts and the index that the features are tried on. Both charts read `replicaCount` and `podAnnotations`.

use anyhow::Result;
use hrr_testbed::Chart;
use sha2::{Digest, Sha256};

use crate::stage::Stage;

/// One of the large chart's templates, in which `INDEX` stands for its number.
const COMPONENT: &str = r#"{{- if lt INDEX (int .Values.components) }}
{{- $name := printf "%s-INDEX" .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}}
data:
  {{- range until 40 }}
  setting-{{ . }}: {{ printf "%s-%d" $name . | sha256sum | quote }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec: {selector: {app: {{ $name }}}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}, annotations: {{ toJson .Values.podAnnotations }}}
    spec:
      containers:
        - {name: app, image: app, ports: [{containerPort: 80}], envFrom: [{configMapRef: {name: {{ $name }}}}]}
{{- end }}
"#;

pub struct Input {
    pub chart: Chart,
    pub title: String,
    pub deployments: usize,
}

impl Input {
    pub fn small(stage: &Stage) -> Result<Self> {
        Ok(Self { chart: stage.starter_chart()?, title: "`helm create`".into(), deployments: 1 })
    }

    /// Each component is a template with three objects. The value `components` switches the later ones off.
    pub fn large(components: usize) -> Self {
        let empty = Chart::new("large", "1.0.0")
            .values(&format!("{{components: {components}, podAnnotations: {{}}}}"));
        let chart = (0..components).fold(empty, |chart, index| {
            chart.template(&format!("{index}.yaml"), COMPONENT.replace("INDEX", &index.to_string()))
        });
        Self { chart, title: format!("{} objects", 3 * components), deployments: components }
    }
}

/// The start of an `index.yaml` with so many entries, 100 versions to a chart, as wordy as those of public repositories.
pub fn other_entries(count: usize) -> String {
    let entries = (0..count).map(|index| {
        let (name, version) = (format!("other-{}", index / 100), format!("1.{}.0", index % 100));
        let heading = if index % 100 == 0 { format!("  {name}:\n") } else { String::new() };
        heading + &entry(&name, &version, &format!("{index:064x}"))
    });
    "apiVersion: v1\nentries:\n".to_owned() + &entries.collect::<String>()
}

/// The end of that file, which lists one real chart.
pub fn last_entry(chart: &Chart) -> Result<String> {
    let digest = hex::encode(Sha256::digest(chart.archive()?));
    Ok(format!("  {}:\n{}", chart.name, entry(&chart.name, &chart.version, &digest)))
}

fn entry(name: &str, version: &str, digest: &str) -> String {
    format!(
        r#"  - annotations:
      category: Infrastructure
      images: |
        - name: {name}
          image: registry.example.com/{name}:{version}
        - name: exporter
          image: registry.example.com/{name}-exporter:{version}
    apiVersion: v2
    appVersion: {version}
    created: "2026-01-01T00:00:00Z"
    dependencies:
    - name: common
      repository: oci://registry.example.com/charts
      version: 2.x.x
    description: A server, with the settings, accounts and policies that it needs to run in a cluster.
    digest: "{digest}"
    home: https://example.com/{name}
    keywords:
    - server
    - {name}
    name: {name}
    sources:
    - https://git.example.com/charts/{name}
    urls:
    - {name}-{version}.tgz
    version: {version}
"#
    )
}
