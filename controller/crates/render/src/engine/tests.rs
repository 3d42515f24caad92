//! Whole renders of small charts. What Helm does without a cluster is compared with Helm itself, in the conformance
//! tests; these cover what that cannot see.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::testing::{CHART_YAML, Outside, chart};
use crate::{Asked, Budget, Capabilities, Chart, KubeVersion, Rendered, Request, Values};

fn render(chart: &Chart, budget: Budget) -> Result<Rendered, String> {
    let apis = Arc::new(["v1", "apps/v1"].map(String::from).into());
    let capabilities = Capabilities::new(KubeVersion::live("v1.30.11+IKS", "1", "30+"), apis);
    let values = Values::default();
    let request = Request { budget, ..Request::install("r", "ns", &values, &capabilities) };
    crate::render(chart, &request, &Outside).map_err(|error| error.to_string())
}

fn untimed() -> Budget {
    Budget { time: Duration::MAX, ..Budget::default() }
}

fn notes(template: &str) -> Result<(String, Asked), String> {
    render(&chart(&[("templates/NOTES.txt", template)]), untimed())
        .map(|rendered| (rendered.notes, rendered.asked))
}

#[test]
fn only_what_was_read_of_the_capabilities_is_recorded() {
    let untouched =
        "{{ $c := deepCopy . }}{{ $_ := merge dict $c }}{{ .Capabilities.HelmVersion.Version }}";
    assert_eq!(notes(untouched).unwrap().1, Asked::default());

    let has =
        "{{ $apis := .Capabilities.APIVersions }}{{ $apis.Has `apps/v1` }} {{ $apis.Has `x/v1` }}";
    let (text, asked) = notes(has).unwrap();
    let apis = BTreeMap::from([("apps/v1".into(), true), ("x/v1".into(), false)]);
    assert_eq!((&*text, asked), ("true false", Asked { apis, ..Asked::default() }));

    for whole in [
        "has `v1` .Capabilities.APIVersions",
        "len .Capabilities.APIVersions",
        "toJson .Capabilities",
    ] {
        assert!(notes(&format!("{{{{ {whole} }}}}")).unwrap().1.all_apis, "{whole}");
    }

    let (text, asked) = notes(
        "{{ with .Capabilities.KubeVersion }}{{ . }} {{ .GitVersion }} {{ .Minor }}{{ end }}",
    )
    .unwrap();
    assert_eq!(
        (&*text, asked),
        ("v1.30.11+IKS v1.30.11+IKS 30+", Asked { kube_version: true, ..Asked::default() })
    );
}

#[test]
fn lookup_gives_the_hosts_object_an_empty_map_or_its_error() {
    let template = "{{ with lookup `v1` `Secret` `ns` `db` }}{{ .data.password }} {{ typeOf .metadata.generation }}{{ end }} \
        {{ lookup `v1` `Secret` `ns` `other` }}";
    assert_eq!(notes(template).unwrap().0, "eA== int64 map[]");
    assert!(notes("{{ lookup `v1` `Node` `` `` }}").unwrap_err().ends_with("nodes are forbidden"));
}

#[test]
fn an_error_names_its_place_and_the_chain_of_includes() {
    let chart = chart(&[
        (
            "templates/_helpers.tpl",
            "{{ define `host` }}\n{{ required `set host` .Values.host }}{{ end }}",
        ),
        ("templates/ingress.yaml", "\n\n{{ tpl `{{ include \"host\" . }}` . | quote }}"),
    ]);
    assert_eq!(
        render(&chart, untimed()).unwrap_err(),
        "c/templates/_helpers.tpl:2: at <required `set host` .Values.host>: set host \
         (from tpl text:1, from c/templates/ingress.yaml:3)"
    );
}

#[test]
fn a_value_that_is_not_a_template_is_not_quoted_in_the_error() {
    let chart = chart(&[
        ("values.yaml", "password: 'a{{hunter2}}'"),
        ("templates/s.yaml", "{{ tpl .Values.password . }}"),
    ]);
    assert_eq!(
        render(&chart, untimed()).unwrap_err(),
        "c/templates/s.yaml:1: at <tpl .Values.password .>: line 1 of the text is not a valid template: undefined function"
    );
}

#[test]
fn definitions_in_tpl_last_only_for_that_call() {
    let template = "{{ define `n` }}outer{{ end }}{{ range 2 }}\
        {{ tpl `{{ define \"n\" }}inner{{ end }}{{ tpl \"{{ include \\\"n\\\" . }}\" . }}` . }} {{ include `n` . }} {{ end }}";
    assert_eq!(notes(template).unwrap().0, "inner outer inner outer ");
}

#[test]
fn a_shared_chart_keeps_nothing_of_an_earlier_render() {
    let template = format!(
        "{{{{ .Values.seen }}}}{{{{ $_ := set .Values `seen` 1 }}}}{}",
        "{{ `` }}".repeat(2000)
    );
    let chart = chart(&[("templates/NOTES.txt", &template)]);
    let small = Budget { bytes: 50_000, ..untimed() };
    for _ in 0..2 {
        assert!(render(&chart, small).unwrap_err().contains("memory budget"));
        assert_eq!(render(&chart, untimed()).unwrap().notes, "");
    }
}

#[test]
fn every_walk_counts_its_copies_of_a_wide_map_that_contains_itself() {
    let maps = "{{ $m := dict }}{{ $n := dict }}{{ range 1000 }}{{ $_ := set $m (print `k` .) 1 }}\
        {{ $_ := set $n (print `k` .) 1 }}{{ end }}{{ $_ := set $m `a` $m }}{{ $_ := set $n `a` $n }}";
    for walk in [
        "print",
        "toYaml",
        "toYamlPretty",
        "toJson",
        "toToml",
        "deepCopy",
        "deepEqual $n",
        "merge $n",
    ] {
        let chart = chart(&[("templates/NOTES.txt", &format!("{maps}{{{{ {walk} $m }}}}"))]);
        let message = render(&chart, Budget { bytes: 8 << 20, ..untimed() }).unwrap_err();
        assert!(message.contains("$m>: the render exceeded its memory budget"), "{message}");
    }
}

#[test]
fn what_a_call_holds_or_reads_beyond_its_arguments_is_counted() {
    let budget = Budget { steps: 1_000_000, bytes: 1 << 20, ..untimed() };
    for (setup, turn, end, limit) in [
        ("repeat 200 `1` | print `1.0.0-a`", "$l = list $l (semver $x)", "``", "memory"),
        ("now", "$l = list $l ($x.Add 1) ($x.Add 1) ($x.Add 1) ($x.Add 1)", "``", "memory"),
        ("repeat 100000 `a`", "$_ := lookup `v1` `Secret` `ns` $x", "``", "memory"),
        ("until 10000", "$_ := set $m (print .) $x", "toToml (set $m `z` (list nil))", "work"),
    ] {
        let template = format!(
            "{{{{ $x := {setup} }}}}{{{{ $l := list }}}}{{{{ $m := dict }}}}\
             {{{{ range 2500 }}}}{{{{ {turn} }}}}{{{{ end }}}}{{{{ {end} }}}}"
        );
        let message = render(&chart(&[("templates/NOTES.txt", &template)]), budget).unwrap_err();
        assert!(message.contains(&format!("its {limit} budget")), "{message}");
    }
}

#[test]
fn empty_annotations_are_not_absent_ones() {
    for (line, expected) in [("annotations: {}", "{}"), ("annotations:", "null"), ("", "null")] {
        let chart = chart(&[
            ("Chart.yaml", &format!("{CHART_YAML}{line}")),
            ("templates/NOTES.txt", "{{ toYaml .Chart.Annotations }}"),
        ]);
        assert_eq!(render(&chart, untimed()).unwrap().notes, expected);
        let record = chart.to_record_for(&Values::default()).unwrap();
        assert_eq!(record["metadata"].get("annotations"), None);
    }
}

#[test]
fn every_runaway_ends_at_a_budget() {
    let small = Budget { depth: 200, steps: 100_000, time: Duration::MAX, bytes: 2 << 20 };
    for (name, template) in
        include_str!("runaway.tsv").lines().filter_map(|line| line.split_once('\t'))
    {
        let message = render(&chart(&[("templates/t.yaml", template)]), small).unwrap_err();
        assert!(
            message.contains(" budget ") || message.contains("contains itself"),
            "{name}: {message}"
        );
        assert!(
            message.contains("c/templates/t.yaml:1") && message.len() < 500,
            "{name}: {message}"
        );
    }
}

#[test]
fn the_stack_holds_the_largest_depth_budget() {
    let budget = Budget { depth: Budget::MAX_DEPTH, ..untimed() };
    let template = "{{ define `t` }}{{ template `t` }}{{ end }}{{ template `t` }}";
    let message = render(&chart(&[("templates/t.yaml", template)]), budget).unwrap_err();
    assert!(message.contains(&format!("at {} nested", Budget::MAX_DEPTH)), "{message}");
}
