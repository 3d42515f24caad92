//! The charts of the releases that are handed over. Each object's name starts with its release's.

use crate::support::*;

/// Every render that is not replayed from a memo gives other data.
const SECRET: &str = r#"apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ randAlphaNum 24 | b64enc }}
{{- if .Values.keys }}
{{- $ca := genCA "ca" 365 }}
{{- $server := genSignedCert "web" (list "127.0.0.1") (list "web") 365 $ca }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
{{- range list "rsa" "ecdsa" "ed25519" }}
  {{ . }}: {{ genPrivateKey . | b64enc }}
{{- end }}
  htpasswd: {{ htpasswd "admin" (randAscii 12) | b64enc }}
  bytes: {{ randBytes 16 }}
  uuid: {{ uuidv4 | b64enc }}
  made: {{ now | date "15:04:05.000000000" | b64enc }}
{{- end }}
"#;

/// The chart's answers from the cluster, among them a lookup of its own Secret and the whole list of APIs.
const ANSWERS: &str = r#"{{ (lookup "v1" "ConfigMap" .Release.Namespace "looked-up").data.word }}
    {{ empty (lookup "v1" "Secret" .Release.Namespace .Release.Name) }}
    {{ .Capabilities.APIVersions.Has "apps/v1" }} {{ .Capabilities.APIVersions.Has "absent.example.com/v1" }}
    {{ range .Capabilities.APIVersions }}{{ if eq . "batch/v1" }}{{ . }}{{ end }}{{ end }}"#;

/// A chart with a password, and a hook before and after each install and upgrade.
///
/// The values `pre` and `post` are the hooks' [`BEHAVIOUR`]. `step` names a ConfigMap, so a new step removes an object.
pub fn app() -> Chart {
    let hook = |when: &str| {
        let name = format!("{{{{ .Release.Name }}}}-{when}");
        let job = job(&name, &format!("testbed/{{{{ .Values.{when} }}}}"));
        hook(&job, &format!("{when}-install,{when}-upgrade"))
    };
    let settings = config_map(
        "{{ .Release.Name }}-{{ .Values.step }}",
        "{{ toJson .Values }} {{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ .Capabilities.KubeVersion }}",
    );
    chart("1.0.0", &[SECRET, &settings, &hook("pre"), &hook("post")])
        .values("{step: one, pre: normal, post: normal, task: first}")
}

/// [`app`] with a values file, a CRD of this group, and questions for the cluster.
pub fn inquisitive(group: &str) -> Chart {
    renamed(app(), "inquisitive")
        .file("production.yaml", "tier: production")
        .file("crds/widget.yaml", widget_crd(group, &["size"]))
        .template("widget.yaml", widget(group, "{{ .Release.Name }}", "{size: large}"))
        .template("answers.yaml", config_map("{{ .Release.Name }}-answers", ANSWERS))
}

/// [`app`] with a CRD of this group, which a plan's digest covers and a record's manifest does not.
pub fn with_crd(group: &str) -> Chart {
    renamed(app(), "with-crd").file("crds/widget.yaml", widget_crd(group, &["size"]))
}

/// [`app`] with a Job whose image, which cannot change, is the value `task`.
pub fn with_task() -> Chart {
    renamed(app(), "with-task")
        .template("task.yaml", job("{{ .Release.Name }}-task", "{{ .Values.task }}"))
}

/// A chart that renders the same each time, so that Helm's release of it can be adopted unchanged.
pub fn plain() -> Chart {
    Chart::new("plain", "1.0.0").template("map.yaml", config_map("{{ .Release.Name }}", "plain"))
}

fn renamed(mut chart: Chart, name: &str) -> Chart {
    chart.name = name.into();
    chart.metadata("")
}
